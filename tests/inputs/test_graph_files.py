"""One small graph, Ann - Bo - Çelik - Ann and Çelik - 007, in every format and with every quirk."""

import gzip

import networkx as nx
import numpy as np
import pytest
from helpers import final_beliefs, sensors
from numpy.testing import assert_allclose

import beliefwire
from beliefwire import InputError
from beliefwire.coordinator.plan.building import make_plan

PAIRS = [("Ann", "Bo"), ("Bo", "Çelik"), ("Çelik", "Ann"), ("Çelik", "007")]
NAMES = ["Ann", "Bo", "Çelik", "007"]
BOTH_WAYS = {*PAIRS, *((b, a) for a, b in PAIRS)}
NUMBERED = [(NAMES.index(a), NAMES.index(b)) for a, b in PAIRS]


def rows(pattern, items=PAIRS):
    return "".join(pattern.format(*item) + "\n" for item in items)


GML_NODES = rows('node [ id {} label "{}" ]', enumerate(NAMES))
GML_EDGES = rows("edge [ source {} target {} ]", NUMBERED)
PAJEK_NODES = "*Vertices 4\n" + rows('{} "{}"', enumerate(NAMES, 1))
FROM_ONE = [(a + 1, b + 1) for a, b in NUMBERED]
UNDIRECTED = {
    "plain.csv": rows("{},{}"),
    "header.csv": "source,target\n" + rows("{},{}"),
    "own-header.csv": "first,second,weight\n" + rows("{},{},2"),
    "excel.csv": ("\ufeffFriendships;;\n;;\nSOURCE;Target;Weight\n" + rows("{};{};0,5\n;;")).replace("\n", "\r\n"),
    "windows.csv": ("from,to\r" + rows("{},{}").replace("\n", "\r")).encode("cp1252"),
    "unicode.txt": ("from\tto\n" + rows("{}\t{}")).encode("utf-16"),
    "spaces.csv": '"from", "to"\n' + rows('" {}", "{} "'),
    "pandas.csv": ",a,b\n" + rows("{},{},{}", [(n, *pair) for n, pair in enumerate(PAIRS)]),
    "gephi.csv": "Source,Target,Type,Id\n" + rows("{},{},Undirected,1"),
    "snap.txt": "# Undirected graph: friends\n# FromNodeId\tToNodeId\n" + rows("{}\t{}"),
    "both-ways.edges": rows("{}   {}", BOTH_WAYS),
    "networkx.edgelist": rows("{} {} {{'weight': 1.5}}"),
    "titled.k7.gz": gzip.compress(('{"site": "lab", "n": [1, 2]}\nday,src,dst\n' + 3 * rows("1,{},{}")).encode()),
    "matrix.csv": ",Ann,Bo,Çelik,007\nAnn,0,1,1,0\nBo,1,0,1,0\nÇelik,1,1,0,1\n007,0,0,1,0\n",
    "sorted-matrix.csv": ",007,ANN,BO,ÇELIK\nAnn,0,0,1,1\nBo,0,1,0,1\nÇelik,1,1,1,0\n007,0,0,0,1\n",
    "named-rows.csv": "Ann,0,1,1,0\nBo,1,0,1,0\nÇelik,1,1,0,1\n007,0,0,1,0\n",
    "totals.csv": ",Ann,Bo,Çelik,007,Sum\nAnn,0,1,1,0,2\nBo,1,0,1,0,2\nÇelik,1,1,0,1,3\n007,0,0,1,0,1\nSum,2,2,3,1,8",
    "joined.csv": "from,to\n" + rows("{},{}", PAIRS[:2]) + "from,to\n" + rows("{},{}", PAIRS[2:]),
    "accents.csv": "from,to\n" + rows("{},{}").replace("Ç", "C\u0327", 1),
    "plain.gml": f"graph [\n{GML_NODES}{GML_EDGES}]",
    "repeats.GML": f'Creator "x"\ngraph\n[\n{GML_NODES}{GML_EDGES}{GML_EDGES}edge [ source 0 target 0 ] ]',
    "zipped.gml.gz": gzip.compress(f"graph [\n{GML_NODES}{GML_EDGES}]".encode()),
    "plain.graphml": "\n".join(nx.generate_graphml(nx.Graph(PAIRS))),
    "plain.gexf": "\n".join(nx.generate_gexf(nx.Graph(PAIRS))),
    "plain.net": PAJEK_NODES + "*Arcs\n*Edges\n" + rows("{} {} 1.0", FROM_ONE),
}
DIRECTED = {
    "declared.gml": f"graph [ directed 1\n{GML_NODES}{GML_EDGES}]",
    "declared.graphml": "\n".join(nx.generate_graphml(nx.DiGraph(PAIRS))),
    "declared.gexf": "\n".join(nx.generate_gexf(nx.DiGraph(PAIRS))),
    "declared.net": PAJEK_NODES + "*Arcs\n" + rows("{} {}", FROM_ONE),
    "snap.txt": "# Directed graph (each unordered pair of nodes is saved once)\n" + rows("{}\t{}"),
    "gephi.csv": "Source,Target,Type\n" + rows("{},{},Directed"),
}


@pytest.fixture
def read(write):
    def read(name, contents, **options):
        return make_plan(beliefwire.scenario(sensors(graph={"file": write(name, contents), **options}))).network

    return read


def arcs(network):
    return {(network.names[a], network.names[b]) for a, b in zip(network.speakers, network.listeners, strict=True)}


@pytest.mark.parametrize("name", UNDIRECTED)
def test_every_form_gives_the_same_graph(read, name):
    network = read(name, UNDIRECTED[name])
    assert (arcs(network), network.directed) == (BOTH_WAYS, False)


@pytest.mark.parametrize("name", DIRECTED)
def test_a_declared_direction_holds_and_can_be_reversed(read, name):
    assert arcs(read(name, DIRECTED[name])) == set(PAIRS)
    assert arcs(read(name, DIRECTED[name], reverse=True)) == BOTH_WAYS - set(PAIRS)


def test_a_list_with_some_pairs_both_ways_asks_for_its_direction(read):
    text = rows("{},{}") + "Bo,Ann\n"
    with pytest.raises(InputError, match=r"1 pair\(s\) appear both ways while 3 appear one way"):
        read("g.csv", text)
    assert arcs(read("g.csv", text, directed=True)) == {*PAIRS, ("Bo", "Ann")}
    assert arcs(read("g.csv", text, directed=False)) == BOTH_WAYS


@pytest.mark.parametrize(
    "text",
    ["from,to\n1,2.0\n2,3.0\n", "1 2 0,5\n2 3 1,5\n", "1,2,1\n2,3,1\n", "from,to,weight\n1,2,1\n2,3,1\nTotal,,2\n"],
)
def test_numbered_agents(read, text):
    assert arcs(read("g.txt", text)) == {("1", "2"), ("2", "1"), ("2", "3"), ("3", "2")}


def test_a_small_matrix_with_only_a_header(read):
    assert read("g.csv", "a,b,c\n0,1,0\n1,0,1\n0,1,0\n").names == ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n2,3,1\n3,1,1\n",
        "1,2,5,7\n2,3,5,7\n3,1,5,7\n2,1,5,7\n3,2,5,7\n1,3,5,7\n",
        "1,2,3\n0,2,4\n2,0,5\n4,5,0\n",
        "Links\n1,0,1,1\n2,1,0,1\n3,1,1,0\n",
    ],
    ids=["edges", "edges with two attributes", "numbered columns", "numbered rows"],
)
def test_a_triangle_in_numbers_alone(read, text):
    assert arcs(read("g.csv", text)) == {(a, b) for a in "123" for b in "123" if a != b}


@pytest.mark.parametrize(
    "text",
    [
        ",node1,node2,node3\nnode1,0,1,1\nnode2,1,0,1\nnode3,1,1,0\n",
        "0.0e+00,5.0e-01,5.0e-01\n5.0e-01,0.0e+00,5.0e-01\n5.0e-01,5.0e-01,0.0e+00\n",
        "2,1,1\n1,2,1\n1,1,2\n",
        "NA,1,1\n1,NA,1\n1,1,NA\n",
    ],
    ids=["named like an edge list's columns", "exponents", "whole weights", "no diagonal"],
)
def test_a_triangle_as_a_matrix(read, text):
    network = read("g.csv", text)
    assert (network.size, len(arcs(network))) == (3, 6)


def test_a_square_of_numbers_that_could_be_either_is_refused(read):
    text = "1,2,5,7\n2,3,5,7\n3,4,5,7\n4,1,5,7\n"
    with pytest.raises(InputError, match="could be a matrix or a list of edges"):
        read("g.csv", text)
    assert [read("g.csv", text, format=form).links for form in ("edges", "matrix")] == [4, 6]


def test_a_first_edge_on_its_own_is_no_header(read):
    assert read("g.csv", "a,b,1\nc,d,2\nd,e,3\n", component="all").names == list("abcde")


def test_names_that_differ_only_in_case_are_reported(read):
    assert any("'Bo', 'bo'" in note for note in read("g.csv", "from,to\nAnn,Bo\nbo,Ann\n").notes)


def test_a_node_table_needs_a_header_and_is_not_joined_by_its_index(read, write):
    edges = "from,to\n0,1\n1,2\n"
    network = read("g.csv", edges, nodes=write("n.csv", ",who,side\n0,2,c\n1,0,a\n2,1,b\n"))
    assert network.attributes["side"].tolist() == ["a", "b", "c"]
    with pytest.raises(InputError, match="Add a header"):
        read("g.csv", edges, nodes=write("n.csv", "0,a\n1,b\n2,c\n"))


def test_a_latitude_past_the_pole_is_refused(read):
    with pytest.raises(InputError, match="line 3: the latitude"):
        read("p.csv", "id,lat,lon\na,35,139\nb,139,35\n", radius=5)


def test_matrix_market(read):
    text = "%%MatrixMarket matrix coordinate pattern symmetric\r\n% note\r\n3 3 2\r\n2 1\r\n3 2\r\n"
    assert arcs(read("g.mtx", text)) == {("1", "2"), ("2", "1"), ("2", "3"), ("3", "2")}


def test_repairs_are_reported(read):
    nodes = 'node [ id 0 label "A" ] node [ id 1 label "A" ] node [ id 2 ]'
    edges = rows("edge [ source {} target {} ]", [(0, 1), (0, 1), (1, 2), (2, 2)])
    network = read("g.gml", f"graph [ {nodes} {edges} ]")
    assert network.names == ["A", "A (2)", "2"]
    for repair in ("1 node(s) have no label", "1 node(s) repeat a label", "1 repeated edge", "1 self-loop"):
        assert any(repair in note for note in network.notes)


@pytest.mark.parametrize(
    ("text", "radius"),
    [
        ("a 0 0\nb 3 4\nc 3 9.5\n", 6),
        ("name;x;y\na;0;0\nb;3;4\nc;3;9,5\n", 6),
        ("id,Latitude,Longitude\na,51.5,-0.13\nb,48.86,2.35\nc,45.76,4.84\n", 400),  # London, Paris and Lyon
        ("id,Latitude (°),Lon (°)\na,51.5,-0.13\nb,48.86,2.35\nc,45.76,4.84\n", 400),
    ],
)
def test_positions_are_linked_within_a_radius(read, text, radius):
    assert arcs(read("p.txt", text, radius=radius)) == {("a", "b"), ("b", "a"), ("b", "c"), ("c", "b")}


def test_a_weight_matrix_is_used_as_it_is(read):
    matrix = [[0.5, 0.5, 0.0], [0.25, 0.5, 0.25], [0.1, 0.0, 0.9]]
    assert_allclose(read("a.csv", rows("{},{},{}", matrix)).matrix().toarray(), matrix, atol=1e-15)


def test_changing_one_weight_changes_the_result(run, write):
    def beliefs(weight):
        path = write("g.csv", f"source,target,weight\na,b,1\nb,c,{weight}\n")
        return final_beliefs(run(sensors(graph={"file": path, "weights": "file"})))

    assert np.abs(beliefs(1) - beliefs(5)).max() > 1e-3


NODES = "name,side,guess\nAnn,left,1.5\nBo,left,2.5\nÇelik,right,3.5\n007,right,4.5\n"


@pytest.mark.parametrize(
    "table",
    [
        NODES,
        "\ufeffMembers;;\r\n;;\r\n" + NODES.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n"),
        NODES.upper().replace(",", " , ").encode("cp1252"),
        "side\tguess\twho\nright\t4.5\t007\nleft\t1.5\tAnn\nleft\t2.5\tBo\nright\t3.5\tÇelik\n",
    ],
)
def test_priors_from_a_node_table_show_at_round_0(run, write, table):
    graph = {"file": write("g.csv", rows("{},{}")), "nodes": write("n.csv", table)}
    result = run(sensors(graph=graph), model__prior={"mean": {"attribute": "guess"}, "sd": 1})
    first = result.beliefs.query("round == 0")
    assert dict(zip(first["agent"], first["mean"], strict=True)) == dict(zip(NAMES, [1.5, 2.5, 3.5, 4.5], strict=True))


def test_agents_are_chosen_by_attribute(read, write):
    assert read("g.csv", rows("{},{}"), nodes=write("n.csv", NODES), where={"side": "Right"}).names == ["Çelik", "007"]


def test_an_unknown_name_in_a_node_table_shows_near_matches(read, write):
    with pytest.raises(InputError, match=r"n.csv, line 2: 'Anne' is not in the graph. Did you mean 'Ann'"):
        read("g.csv", rows("{},{}"), nodes=write("n.csv", NODES.replace("Ann", "Anne")))


def test_a_graph_in_pieces_is_refused_unless_told_what_to_do(read):
    text = rows("{},{}") + "x,y\n"
    with pytest.raises(InputError, match=r"2 pieces.*leaves out 'x', 'y'"):
        read("g.csv", text)
    assert read("g.csv", text, component="largest").names == NAMES
    assert read("g.csv", text, component="all").size == 6


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("g.gml", "graph [ node [ id 0 ", "cannot be read as gml"),
        ("g.graphml", "<graphml><graph>", "cannot be read as graphml"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "line 3 names a vertex"),
        ("g.net", "*Vertices 999999999\n", "over the limit"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n999999999 999999999 1\n1 2\n", "over the limit"),
        ("g.csv", "from,to,weight\na,b,0,5\n", "line 2 has more cells"),
        ("g.csv", "from,to,weight,weight\na,b,1,2\n", "more than one column named 'weight'"),
        ("g.csv", "", "is empty"),
        ("g.csv", b"\x00\x01\x02\xff" * 9, "is not text"),
        ("g.csv.gz", b"not zipped", "gzip"),
        ("g.csv", "source,target\na,b\nc,\n", "line 3"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, name, contents, cause):
    with pytest.raises(InputError, match=cause):
        read(name, contents)
