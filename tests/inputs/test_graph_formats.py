"""Graph formats as their specifications define them and as programs write them, and files that only look like them."""

import bz2
import io
import json
import lzma
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import final_beliefs, sensors
from numpy.testing import assert_allclose, assert_array_equal

import beliefwire
from beliefwire import InputError
from beliefwire.coordinator.plan.building import make_plan

KITE = nx.Graph([("ash", "elm"), ("ash", "fir"), ("ash", "oak"), ("elm", "fir"), ("oak", "yew")])
KITE_CSV = "".join(f"{a},{b}\n" for a, b in KITE.edges)
RING = "11 12\n12 13\n13 14\n14 15\n15 11\n"


def network_of(file, **options):
    return make_plan(beliefwire.scenario(sensors(graph={"file": file, **options}))).network


@pytest.fixture
def read(write):
    return lambda name, contents, **options: network_of(write(name, contents), **options)


def arcs(network):
    ends = zip(network.speakers, network.listeners, network.given, strict=True)
    return {(network.names[a], network.names[b]): weight for a, b, weight in ends}


def pairs(network):
    return {frozenset(arc) for arc in arcs(network)}


def same(network, graph):
    return not network.directed and pairs(network) == {frozenset(map(str, edge)) for edge in graph.edges}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def graphml(body, keys="", usual="undirected"):
    return f'<graphml xmlns="urn:any">{keys}<graph edgedefault="{usual}">{body}</graph></graphml>'


def gexf(nodes, edges, top=""):
    return (
        f'<gexf xmlns="http://www.gexf.net/1.3"><graph>{top}<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>'
    )


XYZ = '<node id="x"/><node id="y"/><node id="z"/>'
KITES = {
    "kite.json": json.dumps(nx.node_link_data(KITE, edges="edges"), indent=1),
    "d3.json": json.dumps(
        {
            "nodes": [{"name": name} for name in KITE],
            "links": [{"source": list(KITE).index(a), "target": list(KITE).index(b)} for a, b in KITE.edges],
        }
    ),
    "kite.adjlist": "#-c\n# GMT now\n" + "\n".join(nx.generate_adjlist(KITE)),
    "commas.adjlist": "\n".join(nx.generate_adjlist(KITE, delimiter=",")),
    "kite.zip": zipped({"data/kite.gml": "\n".join(nx.generate_gml(KITE)), "__MACOSX/data/._kite.gml": "\0"}),
    "kite.csv.bz2": bz2.compress(KITE_CSV.encode()),
    "kite.csv.xz": lzma.compress(KITE_CSV.encode()),
    "gml.txt": 'Creator "someone"\nVersion 1\n' + "\n".join(nx.generate_gml(KITE)),
    "gexf.xml": "\n".join(nx.generate_gexf(KITE)),
    "pajek.txt": "# a title\n" + "\n".join(nx.generate_pajek(KITE)),
    "edges.mtx": KITE_CSV,
    "edges.net": KITE_CSV,
    "numpy.edgelist": "".join(f"{a} {b} {{'weight': np.float64(2.5), 'ink': '#0f0'}}\n" for a, b in KITE.edges),
    "lines.jsonl": "".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in KITE.edges),
}


@pytest.mark.parametrize("name", KITES)
def test_each_format_is_told_by_its_contents_or_its_name(read, name):
    assert same(read(name, KITES[name]), KITE)


def test_a_zip_of_several_files_needs_a_member(read):
    archive = zipped({"readme.txt": "Trees", "kite/edges.csv": KITE_CSV})
    with pytest.raises(InputError, match=r"holds 2 files: readme.txt, kite/edges.csv. Name one in `member`"):
        read("kite.zip", archive)
    assert same(read("kite.zip", archive, member="edges.csv"), KITE)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", "// trees\nstrict digraph {\n ash -> elm\n}", "Graphviz DOT"),
        ("g.txt", "dl n = 3 format = fullmatrix\ndata:\n0 1 1\n1 0 0\n1 0 0\n", "UCINET DL"),
        ("g.gr", "c roads\nc\np sp 3 2\na 1 2 9\na 2 3 4\n", "DIMACS"),
        ("g.txt", "4 4\n2 3 4\n1 3\n1 2\n1\n", "METIS"),
        ("g.txt", "nodedef>name VARCHAR\nash\nelm\nedgedef>node1,node2\nash,elm\n", "GDF"),
        ("g.sif", "ash pp elm\n", "SIF"),
        ("g.npy", b"\x93NUMPY\x01\x00", "numpy file"),
        ("g.csv", "<!DOCTYPE html>\n<p>Not found</p>", "web page"),
        ("g.json", '{"elements": {"nodes": []}}', "JSON needs a list `nodes`"),
        ("g.json", '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]}', "no node's `id`"),
        ("g.txt", "(0, 0) (0, 1)\n(0, 1) (1, 1)\n(1, 1) (0, 0)\n", "cut short|graph.source"),
        ("g.txt", "New York Boston {}\nBoston Salem {}\n", "line 1 is not two names"),
        ("g.csv", "tree,next to\nash,elm;fir\nelm,ash\nfir,ash\n", "'elm;fir' is a list of names"),
        ("g.txt", "0.5 0.7\n0.1 0.5\n0.7 0.2\n0.8 0.1\n", "hold fractions"),
        ("g.txt", "0.5 0.2 0.3\n0.1 0.5 0.4\n", "a weight matrix is square"),
        ("g.gml", "graph [ node 5 ]", r"needs lists `node \["),
        ("g.gml", 'graph [\nnode [ id 0 label "two\nlines" ]\nnode [ id ; ]\n]', "in line 4"),
        ("g.graphml", graphml('<node id="x"/><edge source="x"/>'), "one <edge> has no `target`"),
        ("g.graphml", graphml(XYZ + '<node id="x"/>'), "two nodes have the id 'x'"),
        ("g.graphml", graphml(XYZ + "<hyperedge/>"), "hyperedges"),
        ("g.graphml", graphml(XYZ + "</graph><graph>"), "holds 2 graphs"),
        ("g.graphml", '<?xml version="1.0" encoding="martian"?><graphml/>', "unknown encoding"),
        ("g.gexf", gexf(XYZ, '<edge source="x" target="y" weight="heavy"/>'), "'weight' is of type double"),
        ("g.paj", "*Network A\n*Vertices 2\n*Edges\n1 2\n*Network B\n*Vertices 2\n", "line 6 starts a second network"),
        ("g.net", "*Vertices 2\n*Edges\n1 2 0,5\n", "line 3 has '0,5' for a weight"),
        ("g.net", "*Vertices 2\n*Matrix\n0 1 1\n", "has 3 entries, not 2 by 2"),
        ("g.net", "*Vertices\n", "line 1 does not give the number"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 5 1\n", "as matrix-market: Line 3"),
        ("g.csv", ",x,y\nx,1,-inf\ny,1,1\n", "line 2, column 'y': the weight is -inf"),
    ],
)
def test_what_cannot_be_read_is_named(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(name, text)


CYCLE = nx.cycle_graph(range(11, 16))
LOOKALIKES = {
    "adjacency": ("\n".join(nx.generate_adjlist(KITE)), "adjacency list", {"format": "adjacency"}, KITE),
    "a long first line": (
        "ash elm fir oak\nelm fir\nfir ash\noak yew\nyew oak\n",
        "adjacency list",
        {"format": "adjacency", "directed": False},
        KITE,
    ),
    "even adjacency": (
        "".join(f"{node},{','.join(map(str, CYCLE[node]))}\n" for node in CYCLE),
        "adjacency list",
        {"format": "adjacency"},
        CYCLE,
    ),
    "square adjacency": (
        "\n".join(nx.generate_adjlist(nx.complete_graph(10))),
        "adjacency list",
        {"format": "adjacency"},
        nx.complete_graph(10),
    ),
    "counts": ("15 5\n" + RING, "line 1 could be an edge, or the counts.*skip = 1", {"skip": 1}, CYCLE),
    "counts under a comment": ("% ring\n5 5 5\n" + RING, "line 2.*skip = 2", {"skip": 2}, CYCLE),
    "time first": (
        "".join(f"{20 * n} {line}\n" for n, line in enumerate(RING.splitlines())),
        "share no names.*source = 2 and target = 3",
        {"source": 2, "target": 3},
        CYCLE,
    ),
    "a serial number first": (
        "call,caller,callee\n" + "".join(f"{7 + n},{a},{b}\n" for n, (a, b) in enumerate(CYCLE.edges)),
        'share few names.*source = "caller" and target = "callee"',
        {"source": "caller", "target": 3},
        CYCLE,
    ),
    "arrows": (RING.replace(" ", " -- "), "source = 1 and target = 3", {"source": 1, "target": 3}, CYCLE),
    "two kinds of name": (
        "tree,wood\nash,hard\noak,hard\nfir,soft\n",
        "share no names",
        {"source": 1, "target": 2, "component": "all"},
        nx.Graph([("ash", "hard"), ("oak", "hard"), ("fir", "soft")]),
    ),
    "an edge commented out": (RING + "#11 13\n", "line 6 could be a comment", {"comment": "#"}, CYCLE),
    "hashtags": ("ash,#fir\n#fir,elm\n", "line 2 could be", {"comment": ""}, nx.path_graph(["ash", "#fir", "elm"])),
    "remarks beside a matrix": (
        ",x,y,z,note\nx,0,1,1,new\ny,1,0,0,old\nz,1,0,0,old\n",
        "No row is named 'note'.*graph.ignore",
        {"ignore": "note"},
        nx.star_graph("xyz"),
    ),
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_a_doubtful_list_is_refused_until_a_key_settles_it(read, kind):
    text, cause, keys, graph = LOOKALIKES[kind]
    with pytest.raises(InputError, match=cause):
        read("g.txt", text, component="all")
    assert same(read("g.txt", text, **keys), graph)


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ("#a ring\n#of five\n" + RING, CYCLE),
        ("".join(f"{a:.18e} {b:.18e}\n" for a, b in CYCLE.edges), CYCLE),
        ("\n".join(nx.generate_edgelist(nx.grid_2d_graph(2, 3))), nx.grid_2d_graph(2, 3)),
        ("hub a 2\nhub b 3\nhub c 4\n", nx.star_graph(["hub", "a", "b", "c"])),
        ("# when source target\n5 a b\n6 b c\n", nx.path_graph("abc")),
        ("# source target\n1 2 0.5\n2 3 1\n", nx.path_graph("123")),
        ("#Nodes: 3 Edges: 2\n1 2\n2 3\n", nx.path_graph("123")),
        ("% bip unweighted\n1 1\n2 1\n", nx.path_graph(["left 1", "right 1", "left 2"])),
    ],
    ids=[
        "bare comments",
        "savetxt",
        "tuples",
        "a star",
        "commented header",
        "short comment",
        "counts in a comment",
        "konect",
    ],
)
def test_lists_that_leave_no_doubt(read, text, graph):
    assert same(read("g.txt", text), graph)


def test_matrix_market_under_another_name_says_which_way_it_was_read(read):
    text = "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 0.5\n2 3 4\n"
    network = read("g.edges", text, weights="file")
    assert arcs(network) == {("1", "2"): 0.5, ("2", "3"): 4}
    assert any("reverse = true" in note for note in network.notes)


def test_a_column_of_weights_by_its_number(read):
    network = read("g.txt", "9 a b 0.5\n9 b c 2\n", source=2, target=3, weight=4, weights="file", directed=True)
    assert arcs(network) == {("a", "b"): 0.5, ("b", "c"): 2}


def test_pajek_labels_as_igraph_escapes_them(read):
    assert read("g.net", '*Vertices 2\n1 "the &#34;Oak&#34;"\n2 "R&D"\n*Edges\n1 2\n').names == ['the "Oak"', "R&D"]


def test_gml_numbers(read):
    nodes = 'node [ id 0 name "1e5 Inf" size NaN ] node [ id 1 name "graph [" size -Inf ] node [ id 2 size 3E2 ]'
    edges = "edge [ source 0 target 1 weight 2e-07 ] edge [ source 1 target 2 weight 1.5e+3 ]"
    network = read("g.gml", f'# a 5" disk\ngraph [ directed 1 {nodes} {edges} ]', weights="file")
    assert arcs(network) == {("1e5 Inf", "graph ["): 2e-7, ("graph [", "2"): 1500}
    assert_array_equal(network.attributes["size"], [np.nan, -np.inf, 300])


MIXED = {
    "g.graphml": graphml(
        XYZ + '<edge source="x" target="y"/><edge source="y" target="z" directed="false"/>', "", "directed"
    ),
    "g.gexf": gexf(XYZ, '<edge source="x" target="y" type="directed"/><edge source="y" target="z" type="mutual"/>'),
    "g.net": "*Vertices 3\n1 x\n2 y\n3 z\n*Edges\n2 3 c Red\n*Arcs\n\n% one way\n1 2\n",
    "matrix.net": "*Vertices 3\n1 x\n2 y\n3 z\n*Matrix\n0 1 0\n0 0 1\n0 1 0\n*Partition p\n*Vertices 3\n1\n1\n2\n",
}


@pytest.mark.parametrize("name", MIXED)
def test_mixed_directions(read, name):
    assert set(arcs(read(name, MIXED[name]))) == {("x", "y"), ("y", "z"), ("z", "y")}


WEIGHTED = {
    "g.graphml": graphml(
        XYZ + '<edge source="x" target="y"><data key="w">0x1.4p+1</data></edge><edge source="y" target="z"/>',
        '<key id="w" for="edge" attr.name="weight" attr.type="float"><default>1</default></key>',
    ),
    "g.gexf": gexf(XYZ, '<edge source="x" target="y" weight="2.5"/><edge source="y" target="z"/>'),
    "twice.gexf": gexf(
        XYZ, '<edge source="x" target="y" weight="4"/><edge source="y" target="x"/><edge source="y" target="z"/>'
    ),
    "g.net": "*Vertices 3\n1 x\n2 y\n3 z\n*Edges\n1 2 2.5\n2 3\n",
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_a_weight_that_is_left_out_takes_its_default(read, name):
    found = arcs(read(name, WEIGHTED[name], weights="file"))
    assert found == {("x", "y"): 2.5, ("y", "x"): 2.5, ("y", "z"): 1, ("z", "y"): 1}


def test_graphml_keys_types_and_nesting(read):
    keys = (
        '<key id="k" attr.name="kind" attr.type="String"><default>oak</default></key>'
        '<key id="p" for="node" attr.name="pos" attr.type="vector_float"/>'
        '<key id="n" for="node" attr.name="name" attr.type="long"/>'
    )
    body = (
        '<key id="b" for="node" attr.name="old" attr.type="boolean"/>'
        '<node id="n0"><data key="b">\n True\n</data><data key="p">1.5, 2</data><data key="n">9007199254740993</data>'
        '<graph><node id="n1"><data key="k">fir</data></node><node id="n2"/><edge source="n1" target="n2"/></graph>'
        '</node><edge source="n0" target="n1"/>'
    )
    network = read("g.graphml", graphml(body, keys))
    assert same(network, nx.path_graph(["9007199254740993", "n1", "n2"]))
    assert network.attributes["kind"].tolist() == ["oak", "fir", "oak"]
    assert (network.attributes["old"][0], network.attributes["pos"][0]) == (True, "1.5, 2")


def test_gexf_defaults_and_times(read):
    top = '<attributes class="node"><attribute id="0" title="age" type="integer"><default>7</default></attribute>'
    nodes = '<node id="x"><attvalues><attvalue for="0" value="40"/></attvalues></node><node id="y"/>'
    network = read("g.gexf", gexf(nodes, '<edge source="x" target="y" start="3"/>', top + "</attributes>"))
    assert network.attributes["age"].tolist() == [40, 7]
    assert any("always on" in note for note in network.notes)


@pytest.mark.parametrize(("encoding", "name"), [("ISO-8859-2", "Plzeň"), ("Shift_JIS", "京都"), ("UTF-16", "Győr")])
def test_a_declared_encoding_holds(read, encoding, name):
    body = graphml(f'<node id="{name}"/><node id="y"/><edge source="{name}" target="y"/>')
    assert read("g.graphml", f'<?xml version="1.0" encoding="{encoding}"?>{body}'.encode(encoding)).names == [name, "y"]


PLACES = "{}\nP1,Mill,60.00,10.0\nP2,Mill,60.00,10.3\nP3,Weir,60.00,10.6\n"  # 16.7 km apart


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("code,name,site_lat,site_lon", {"names": "code"}),
        ("code,name,decimalLatitude,decimalLongitude", {"names": 1}),
        ("# code,name,lat,lon", {"names": "code"}),
        ("code,name,nord,ost", {"names": "code", "latitude": "nord", "longitude": "ost"}),
        ("", {"latitude": 3, "longitude": 4}),
    ],
)
def test_columns_of_degrees(read, header, keys):
    assert same(read("p.csv", PLACES.format(header), radius=17, **keys), nx.path_graph(["P1", "P2", "P3"]))


def test_unknown_columns_of_positions_are_asked_for(read):
    text = PLACES.format("code,town,nord,ost")
    with pytest.raises(InputError, match=r"graph\.position"):
        read("p.csv", text, radius=0.4)
    assert read("p.csv", text, radius=0.4, position=["nord", "ost"]).links == 2
    with pytest.raises(InputError, match=r"line 3: 'Mill' has a row already.*graph.names"):
        read("p.csv", PLACES.format("code,name,lat,lon"), radius=17)


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("rownames,who,age\n1,3,30\n2,1,10\n3,2,20\n", {}),
        ("# who, age\n3,30\n1,10\n2,20\n", {}),
        ("rank,who,age\n1,3,30\n2,1,10\n3,2,20\n", {"node_table": {"names": "who"}}),
        ("1 to 3\nwho:age\n3:30\n1:10\n2:20\n", {"node_table": {"skip": 1, "separator": ":"}}),
    ],
)
def test_a_node_table_is_joined_on_the_names(read, write, table, keys):
    network = read("g.csv", "from,to\n1,2\n2,3\n", nodes=write("n.csv", table), **keys)
    assert network.attributes["age"].tolist() == [10, 20, 30]


def test_two_columns_that_could_name_the_nodes_are_refused(read, write):
    with pytest.raises(InputError, match=r"'rank' and 'who' both hold.*node_table.names"):
        read("g.csv", "from,to\n1,2\n2,3\n", nodes=write("n.csv", "rank,who\n1,3\n2,1\n3,2\n"))


def test_an_agent_s_own_weight_is_reported_and_can_be_set():
    matrix = np.array([[0, 0.25, 0.75], [0.5, 0, 0.5], [1, 0, 0]])
    graph = nx.from_numpy_array(matrix.T, create_using=nx.DiGraph)
    assert any("own_weight" in note for note in network_of(graph, weights="file").notes)
    assert_allclose(network_of(graph, weights="file", own_weight=0).matrix().toarray(), matrix, atol=1e-15)


def test_arrays_and_frames_as_graphs(run):
    matrix = np.array([[2, 1, 0], [1, 5, 3], [4, 0, 1]])
    assert_allclose(network_of(matrix).matrix().toarray(), matrix / matrix.sum(axis=1, keepdims=True))
    assert same(network_of(np.array(CYCLE.edges)), CYCLE)
    assert same(network_of(np.array(CYCLE.edges, dtype=float), source=1, target=2), CYCLE)
    assert same(network_of(nx.to_pandas_adjacency(KITE)), KITE)
    assert same(network_of(nx.to_pandas_adjacency(CYCLE)), CYCLE)
    assert same(network_of(pd.DataFrame(CYCLE.edges, [9, 7, 5, 3, 1], ["u", "v"])), CYCLE)
    first = run(sensors(graph={"file": matrix}), "array")
    assert_array_equal(final_beliefs(run(first.path, "array")), final_beliefs(first))


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("kite.json", {"source": 1, "target": 2}),
        ("gml.txt", {"round": "t"}),
        ("edges.net", {"names": "id"}),
        ("edges.net", {"every": 5}),
        ("edges.net", {"sheet": "A"}),
        ("edges.net", {"member": "a.csv"}),
        ("edges.net", {"own_weight": 1}),
        ("edges.net", {"node_table": {"skip": 1}}),
    ],
)
def test_a_key_that_does_nothing_is_refused(read, name, keys):
    with pytest.raises(InputError, match=f"`{next(iter(keys))}` has no meaning"):
        read(name, KITES[name], **keys)
