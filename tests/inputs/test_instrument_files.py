"""Readings as instruments and archives write them: codes, preambles, several quantities, and no names."""

import numpy as np
import pandas as pd
import pytest
from helpers import final_beliefs, of_agents

import beliefwire
from beliefwire import InputError
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.experiments.sweep_values import parse_values


def scenario(source, family="gaussian-mean", graph=None, **options):
    graph = graph or {"kind": "path"}
    return {"graph": graph, "model": {"family": family}, "observations": {"file": source, **options}}


def read(source, **options):
    """Each agent's observations, in order."""
    plan = make_plan(beliefwire.scenario(scenario(source, **options)))
    values = np.concatenate([block.values[..., 0] for block in plan.source.between(1, plan.rounds, 512)])
    return {name: own[~np.isnan(own)].tolist() for name, own in zip(plan.network.names, values.T, strict=True)}


def one_agent(values):
    return "agent,value\n" + "".join(f"a,{value}\n" for value in values)


TWO = {"p": [1.5, 3.5], "q": [2.5]}
ROWS = "p,1.5\nq,2.5\np,3.5\n"
FILES = {
    "by number": (ROWS, {"agent": 1, "value": 2}),
    "by number under a header": ("where,what\n" + ROWS, {"agent": 1, "value": 2}),
    "by number past an empty column": (",p,1.5\n,q,2.5\n,p,3.5\n", {"agent": 2, "value": 3}),
    "a name that is a number": ("agent,2024\n" + ROWS, {"value": 2024}),
    "many comments": ("# remark, long\n" * 5000 + "agent,value\n" + ROWS, {}),
    "a long preamble": ("Gain: 3; offset: 4\n" * 100 + "agent,value\n" + ROWS, {"skip": 100}),
    "a row under the header": ("agent,value\nname,volts\n" + ROWS, {"skip": [2]}),
    "other comments": ("agent,value\n//q,9\n" + ROWS, {"comment": "//"}),
    "a commented header": ("# logger 7\n#agent,value\n" + ROWS, {}),
    "field widths": ("#\n" + ("agent,value\n12s,8n\n" + ROWS).replace(",", "\t"), {}),
    "another separator": (("agent,value\n" + ROWS).replace(",", ":"), {"separator": ":"}),
    "an encoding": ("agent,výška\n".encode("cp852") + ROWS.encode(), {"value": "výška", "encoding": "cp852"}),
    "saved twice": ("p;q;;,,\n1,5;2,5;;,\n3,5;;;\n;;;,,\n", {"layout": "columns"}),
    "words for gaps": ("agent,value\nq,Offline\nq,-\n" + ROWS, {"missing": ["offline", "-"]}),
    "codes in any spelling": ("agent,value\nq,-77.0\nq,-7.7e1\n" + ROWS, {"missing": -77}),
    "rows without an agent": ("agent,value\n,8\n" + ROWS, {"unmatched": "ignore"}),
    "where": ("agent,value,ok\nq,9,0\nr,9,no\n" + ROWS.replace("\n", ",1.0\n"), {"where": {"ok": 1}}),
    "where in columns": ("kind,p,q\nT,1.5,2.5\nRH,60,70\nT,3.5,\n", {"layout": "columns", "where": {"kind": "T"}}),
    "chosen columns": ("p,battery,q\n1.5,low,2.5\n3.5,ok,\n", {"layout": "columns", "columns": ["p", 3]}),
    "savetxt": ("# p q\n1.5 2.5\n3.5 nan\n", {"layout": "columns"}),
    "names and units in comments": ("#t p q\n#s mV mV\n1 1.5 2.5\n2 3.5 nan\n", {"layout": "columns", "round": "t"}),
    "given names": ("1.5,3.5\n2.5,\n", {"layout": "rows", "names": ["p", "q"]}),
    "a word for a gap in the first row": ("p,off,1.5,3.5\nq,off,off,2.5\n", {"layout": "rows", "missing": "off"}),
}


@pytest.mark.parametrize("kind", FILES)
def test_keys_say_what_a_file_does_not(write, kind):
    contents, options = FILES[kind]
    assert read(write("d.txt", contents), **options) == TWO


def test_json_lines(write):
    text = "".join(f'{{"agent": "{line[0]}", "value": {line[2:]}}}\n' for line in ROWS.split())
    assert read(write("d.jsonl", text)) == TWO
    with pytest.raises(InputError, match="line 5 is not one JSON object"):
        read(write("d.jsonl", text + "\n[1, 2]"))
    with pytest.raises(InputError, match="is JSON"):
        read(write("d.txt", text))


@pytest.mark.parametrize(
    ("contents", "options", "cause"),
    [
        ("agent,value\na,1\na,lost\n", {}, "line 3.*'lost' is not a number.*observations.missing.*observations.map"),
        ("agent,value\na,1\n,2\n", {}, 'line 3.*unmatched = "ignore"'),
        ("agent,value\na,1\n#a,2\n", {}, "line 3 could be a comment or a row"),
        (b"agent,value,note\na,1,\na,2,\x81\x8d\n", {}, "line 3 is not text.*`encoding`"),
        ("agent,1,2\na,5,6\n", {"value": 2}, "2 is the name of one column and the number of another"),
        (ROWS, {"agent": 1, "value": 3, "header": False}, "numbered 1 to 2"),
        ("site,2024\np,1\np,2\nq,3\nq,4\n", {"agent": 1, "value": 2}, "could be a header or an observation"),
        ("agent,value,k\na,1,wind\n", {"where": {"k": "wnd"}}, "no row.*Did you mean 'wind'"),
        ("record_no,p\n70,1.5\n71,0.5\n", {"layout": "columns"}, "'record_no' counts up"),
        ("".join(f"{60 * n},{n % 3}.5\n" for n in range(30)), {"layout": "columns"}, "column 1 counts up"),
        ("p,q\n1,2\n", {"layout": "columns", "names": ["a", "b"]}, "names its agents itself"),
        ("1,2\n3,4\n", {"layout": "rows", "names": ["a", "a"]}, "needs 2 different names"),
        ("4,1.5,2.5\n9,0.5,1.5\n2,3.5,2.5\n7,1.5,0.5\n", {"layout": "rows"}, "could be names.*agent = 1"),
        ("agent,value\n" + ROWS, {"agent": 2}, "both column 'value'"),
        (ROWS, {"where": {"agent": []}}, "at least 1 item"),
        (ROWS, {"encoding": "hex"}, "unknown encoding"),
        (ROWS, {"skip": [0]}, "line numbers from 1"),
        (ROWS, {"layout": "columns", "value": "v"}, "`value` has no meaning for the layout 'columns'"),
        (ROWS, {"layout": "rows", "round": "t"}, "`round` has no meaning for the layout 'rows'"),
        (ROWS, {"ignore": "t"}, "`ignore` has no meaning for the layout 'long'"),
        (ROWS, {"repeats": "keep"}, "`repeats` has no meaning"),
    ],
)
def test_a_refusal_names_the_key(write, contents, options, cause):
    with pytest.raises(InputError, match=cause):
        read(write("d.csv", contents), **options)


def test_a_stored_scenario_with_keys_that_did_nothing_still_loads(write):
    stored = scenario(write("d.csv", "agent,value\n" + ROWS), layout="long", ignore=[], day_first=True, on_hosts=False)
    stored["graph"] |= {"unmatched": "refuse", "header": True, "weight": "weight"}
    assert beliefwire.inspect({"format": 1, **stored})["data"]["observations"] == 3


@pytest.mark.parametrize(
    ("code", "others"),
    [
        (-999, [4.5, -3.25, 6]),
        (9999, [1013, 990, 1021]),
        (-200, [250, 900, 2700, 1400, 1410]),
        (999.9, [0, 359, 180]),
        (-32768, [-5, 8848]),
    ],
)
def test_a_repeated_code_is_refused_until_missing_settles_it(write, code, others):
    path = write("d.csv", one_agent([*others, code, code]))
    with pytest.raises(InputError, match=rf"line {len(others) + 2}: {code} comes 2 times.*missing = \[{code}\]"):
        read(path)
    assert read(path, missing=[code]) == {"a": others}
    assert read(path, missing=[]) == {"a": [*others, code, code]}


@pytest.mark.parametrize(
    "values",
    [[0, 0, 0, 800, 810], [5, 6, 4321, 4321], [97, 99, 99, 85], [999, 999, 1002, 5], [-200, -200, 0, 200], [99, 99]],
)
def test_zeros_and_honest_outliers_are_data(write, values):
    assert read(write("d.csv", one_agent(values))) == {"a": values}


def test_a_code_that_comes_once_is_data_and_is_reported(write):
    found = beliefwire.inspect(scenario(write("d.csv", one_agent([1, 2, -999]))))
    assert found["data"]["min"] == -999
    assert any("-999 counted as data" in note for note in found["notes"])


def test_a_code_is_found_among_one_agent_s_values_and_in_32_bits():
    frame = pd.DataFrame({"warm": [20, 21] * 15 + [999.9] * 2, "pressure": [990, 1010] * 16}, dtype=np.float32)
    with pytest.raises(InputError, match="row 31"):
        read(frame, layout="columns")
    assert read(frame, layout="columns", missing=[999.9])["warm"] == [20, 21] * 15


def test_answers_in_words(write):
    path = write("d.csv", one_agent(["For", "against", "Unsure", "FOR"]))
    with pytest.raises(InputError, match="line 4"):
        read(path, family="bernoulli", map={"For": 1, "Against": 0})
    assert read(path, family="bernoulli", map={"For": 1, "Against": 0}, missing="Unsure") == {"a": [1, 0, 1]}


def test_a_name_made_of_the_letters_of_outcomes(write):
    assert read(write("d.csv", "NF,1,0\nYN,y,y\n"), family="bernoulli", layout="rows") == {"NF": [1, 0], "YN": [1, 1]}


def test_rows_without_names_go_by_number_or_are_refused(write):
    data = write("d.csv", "0.5,0.25\n1.5,1.25\n2.5,2.25\n")
    for first in (0, 1):
        graph = {"file": write("g.csv", f"from,to\n{first + 2},{first}\n{first},{first + 1}\n")}
        assert read(data, graph=graph, layout="rows") == {str(first + k): [k + 0.5, k + 0.25] for k in range(3)}
    graph = {"file": write("g.csv", "from,to\nr,p\np,q\n")}
    with pytest.raises(InputError, match=r"3 rows without names.*observations.names"):
        read(data, graph=graph, layout="rows")
    assert read(data, graph=graph, layout="rows", names=["p", "q", "r"])["r"] == [2.5, 2.25]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], ["7", "5"]), {"layout": "rows"}),
        (pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], [7, 5]), {"layout": "rows"}),
        (pd.DataFrame({"id": [7, 5], "a": [1, 3], "b": [2, 4]}, [5, 7]), {"layout": "rows"}),
        (pd.DataFrame({"7": [1, 2], "5": [3, 4]}, pd.date_range("2030", periods=2)), {"layout": "columns"}),
        (
            pd.DataFrame({"7": [1, 2], "5": [3, 4]}, pd.to_timedelta([9, 4], "s")),
            {"layout": "columns", "round": "index"},
        ),
        (np.array([[1, 3], [2, 4]]), {"layout": "columns", "names": [7, 5]}),
        (np.array([[7, 1], [5, 3], [7, 2], [5, 4]], dtype=float), {"agent": 1, "value": 2}),
        (np.array([(7, 1), (5, 3), (7, 2), (5, 4)], dtype=[("agent", int), ("value", float)]), {}),
    ],
)
def test_frames_and_arrays_keep_their_names_and_repeat_from_the_run(run, write, source, options):
    graph = {"file": write("g.csv", "from,to\n5,7\n")}
    first = run({**scenario(source, graph=graph, **options), "rule": {"name": "alone"}}, "array")
    assert of_agents(first, "estimate") == pytest.approx([3.5, 1.5])
    assert final_beliefs(run(first.path, "array")).tolist() == final_beliefs(first).tolist()


def test_inspect_shows_the_first_edges_and_readings(start, write):
    graph = {"file": write("g.csv", "from,to,weight\nq,p,0.5\n")}
    shown = start("inspect", write("s.toml", scenario(write("d.csv", "agent,value\n" + ROWS), graph=graph))).finish()
    assert "'q' - 'p', weight 0.5" in shown.stdout
    assert "line 4: 'p' reads 3.5 in round 2" in shown.stdout


def test_a_swept_value_may_hold_a_comma():
    assert parse_values('"one, two",three,[4, 5],it\'s') == ["one, two", "three", [4, 5], "it's"]
    with pytest.raises(InputError, match="quotes"):
        parse_values('"one,two')
