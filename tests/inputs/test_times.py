"""Columns of times, in observations and in contact traces."""

import numpy as np
import pandas as pd
import pytest
from helpers import of_agents, sensors

import beliefwire
from beliefwire import InputError
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario import limits


def scenario(source, graph=None, **options):
    observations = {"file": source, "round": "t", **options}
    return {"graph": graph or {"kind": "path"}, "model": {"family": "gaussian-mean"}, "observations": observations}


def plan_of(table):
    return make_plan(beliefwire.scenario(table))


def by_round(plan):
    """For each round, every reading as (agent, value)."""
    rounds = (plan.source.starting_at(round_ + 1).part(0, 1).values[..., 0].T for round_ in range(plan.rounds))
    names = plan.network.names
    return [[(names[agent], values[agent, slot]) for agent, slot in np.argwhere(values == values)] for values in rounds]


def rounds_of(write, times, **options):
    """The round that each time falls in. A semicolon parts two columns."""
    header = "agent;value;t" + ";u" * times[0].count(";")
    text = header + "".join(f"\na;{number};{time}" for number, time in enumerate(times))
    rounds = by_round(plan_of(scenario(write("d.csv", text), **options)))
    return [round_ for _, round_ in sorted((value, k + 1) for k, found in enumerate(rounds) for _, value in found)]


@pytest.mark.parametrize(
    ("times", "options", "rounds"),
    [
        (["2031-03-04 08:59:59", "2031-03-04 09:00", "2031-03-04T12:30"], {"every": "1h"}, [1, 2, 5]),
        (["2031-03-04T23:30-02:00", "2031-03-05T01:00Z", "2031-03-04T12:00Z"], {"every": "1d"}, [2, 2, 1]),
        (["1969-12-31 23:59", "1970-01-01 00:00"], {"every": "5min"}, [1, 2]),
        (["0.3", "0.1", "0.29", "0.7"], {"every": 0.1}, [3, 1, 2, 7]),
        (["-1", "0", "19", "20"], {"every": 20}, [1, 2, 2, 3]),
        (["2031-03-04 24:00", "2031-03-05 00:00", "2031-03-04 23:24:00"], {}, [2, 2, 1]),
        (["04.03.2031 24:00:00", "04.03.2031 22:00:00"], {"every": "1h"}, [3, 1]),
        (["2024.00", "24.00", "3"], {}, [3, 2, 1]),
        (["20310304", "20310228"], {"every": "1d", "date_format": "%Y%m%d"}, [5, 1]),
        (["31.12.68", "01.01.69"], {"every": "1d", "date_format": "%d.%m.%y"}, [1, 2]),
        (["3/4/2031", "3/6/2031"], {"every": "1d", "day_first": False}, [1, 3]),
        (["14/03/2031;07.30.00", "13/03/2031;24.00.00"], {"round": ["t", "u"], "every": "2h"}, [4, 1]),
        (["2031-03-14;7:30", "2031-03-13;18:05"], {"round": ["t", "u"]}, [2, 1]),
        (["2031;60", "2031;57"], {"round": ["t", "u"], "date_format": "%Y %j", "every": "1d"}, [4, 1]),
    ],
)
def test_times_fall_in_their_rounds(write, times, options, rounds):
    assert rounds_of(write, times, **options) == rounds


@pytest.mark.parametrize(
    ("times", "options", "cause"),
    [
        (["3/4/2031", "3/6/2031"], {"every": "1d"}, "line 2.*day_first"),
        (["10", "70"], {"every": "1min"}, "set every = 60"),
        (["2031-03-04"], {"every": 60}, 'every = "60s"'),
        (["2031;3", "2031;4"], {"round": ["t", "u"], "every": "1d"}, "date_format"),
        (["2031-03-04", "04 03 2031"], {"date_format": "%Y-%m-%d"}, "line 3.*does not fit date_format"),
        (["2031-03-04"], {"date_format": "%Q"}, "date_format = '%Q'"),
        (["2031-03-04", "soon"], {}, "line 3.*date_format"),
        (["1", "", "2"], {}, "line 3.*is empty"),
        (["0", "1e15"], {"every": 1}, "too many rounds"),
        (["1"], {"every": "1 month"}, "is not a time"),
        (["1"], {"every": 0}, "above 0"),
    ],
)
def test_doubtful_times_are_refused(write, times, options, cause):
    with pytest.raises(InputError, match=cause):
        rounds_of(write, times, **options)


def test_times_that_no_two_agents_share_suggest_every(write):
    path = write("d.csv", "agent,t,value\n" + "".join(f"{'abc'[n % 3]},{20 * n},1\n" for n in range(12)))
    assert any("`every`" in note for note in plan_of(scenario(path)).notes)
    assert by_round(plan_of(scenario(path, every=60))) == [[("a", 1), ("b", 1), ("c", 1)]] * 4


REPEATS = "agent,t,value\na,4,1\nb,4,2\na,1,3\na,4,5\na,4,9\nb,2,10\n"


def test_several_readings_in_a_round_are_all_replayed(write):
    assert by_round(plan_of(scenario(write("d.csv", REPEATS), every=1))) == [
        [("a", 3)],
        [("b", 10)],
        [],
        [("a", 1), ("a", 5), ("a", 9), ("b", 2)],
    ]


@pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
def test_several_readings_in_a_round_all_count(run, write, engine):
    result = run({**scenario(write("d.csv", REPEATS)), "rule": {"name": "alone"}}, engine)
    assert of_agents(result, "observations") == [4, 2]
    assert of_agents(result, "estimate") == pytest.approx([4.5, 6])


def test_an_hour_that_comes_twice_in_the_columns_layout(write):
    path = write("d.csv", "t,a\n2031-10-26 02:00,7\n2031-10-26 02:00,5\n2031-10-26 03:00,6\n")
    assert by_round(plan_of(scenario(path, layout="columns"))) == [[("a", 7), ("a", 5)], [("a", 6)]]


@pytest.mark.parametrize(("lag", "options"), [(0, {}), (1, {"every": 10})], ids=["one time", "one round"])
def test_repeats_that_a_column_tells_apart_are_asked_about(write, lag, options):
    rows = (f"{t},a,{t},wind,4\n{t + 1},a,{t + lag},rain,0\n" for t in (10, 20))
    path = write("d.csv", "serial,agent,t,what,value\n" + "".join(rows))
    with pytest.raises(InputError, match=r"line 3 has the same agent and round as line 2.*'what'.*where.*repeats"):
        plan_of(scenario(path, **options))
    assert by_round(plan_of(scenario(path, where={"what": "wind"}, **options))) == [[("a", 4)]] * 2
    assert by_round(plan_of(scenario(path, repeats="keep", **options))) == [[("a", 4), ("a", 0)]] * 2


def test_other_measurements_do_not_tell_readings_of_different_times_apart(write):
    path = write("d.csv", "agent,t,value,volts\na,1,5,3.3\na,2,6,3.2\n")
    assert by_round(plan_of(scenario(path, every=10))) == [[("a", 5), ("a", 6)]]


def test_a_round_too_full_for_memory_is_refused():
    count = int(limits.ROUND_VALUES**0.5) + 1
    frame = pd.DataFrame({"agent": [0] * count + list(range(count)), "t": 1, "value": 1.0})
    with pytest.raises(InputError, match=r"observations\.every.*over the limit"):
        plan_of(scenario(frame))


TRACE = "t,from,to\n130,a,b\n110,b,c\n135,a,b\n175,c,d\n179,a,b\n"


def links_by_round(network):
    found = {}
    for round_, arc in zip(*network.contacts, strict=True):
        found.setdefault(round_, []).append(
            network.names[network.speakers[arc]] + network.names[network.listeners[arc]]
        )
    return {round_: sorted(arcs) for round_, arcs in found.items()}


@pytest.mark.parametrize(
    ("keys", "links"),
    [
        ({"every": 20}, {1: ["bc", "cb"], 2: ["ab", "ba"], 4: ["ab", "ba", "cd", "dc"]}),
        ({"directed": True}, {1: ["bc"], 2: ["ab"], 3: ["ab"], 4: ["cd"], 5: ["ab"]}),
        ({"every": 20, "directed": True, "reverse": True}, {1: ["cb"], 2: ["ba"], 4: ["ba", "dc"]}),
    ],
)
def test_each_link_of_a_trace_has_its_own_rounds(write, keys, links):
    network = plan_of(sensors(graph={"file": write("g.csv", TRACE), "round": "t", **keys})).network
    assert links_by_round(network) == links
    assert not network.arc_attributes


def test_a_first_contact_whose_ends_never_come_again_is_no_header(write):
    path = write("g.csv", "2031-03-04 10:00,a,b\n2031-03-04 12:00,c,d\n")
    graph = {"file": path, "source": 2, "target": 3, "round": 1, "every": "1h", "component": "all"}
    assert links_by_round(plan_of(sensors(graph=graph)).network) == {1: ["ab", "ba"], 3: ["cd", "dc"]}


def test_dates_with_spaces_do_not_hide_the_commas(write):
    text = "t,from,to\n" + "".join(f"4 Mar 2031 1{hour}:05:00,ann,bo\n" for hour in (0, 1, 3, 4))
    graph = {"file": write("g.csv", text), "round": "t", "every": "1h"}
    assert list(links_by_round(plan_of(sensors(graph=graph)).network)) == [1, 2, 4, 5]


def test_a_trace_loses_the_contacts_of_loops_and_of_agents_left_out(write):
    path = write("g.txt", "1 x y\n2 a a\n3 a b\n4 b c\n5 b a\n")
    graph = {"file": path, "round": 1, "component": "largest", "directed": False}
    assert links_by_round(plan_of(sensors(graph=graph)).network) == {3: ["ab", "ba"], 4: ["bc", "cb"], 5: ["ab", "ba"]}


@pytest.mark.parametrize(
    ("every", "times", "readings", "contacts"),
    [
        ({"every": 20}, (65, 140), [1, 5], [3, 4, 6]),
        ({"every": 20}, (140, 205), [3, 6], [1, 2, 4]),
        ({}, (130, 140), [2, 4], [1, 2, 3, 5, 6]),
    ],
)
def test_a_trace_and_data_line_up_by_time(write, every, times, readings, contacts):
    graph = {"file": write("g.csv", TRACE), "round": "t", **every}
    plan = plan_of(scenario(write("d.csv", "agent,t,value\na,{},1\nd,{},2\n".format(*times)), graph, **every))
    assert [round_ for round_, found in enumerate(by_round(plan), 1) if found] == readings
    assert list(links_by_round(plan.network)) == contacts


@pytest.mark.parametrize(
    ("time", "keys", "cause"),
    [("140", {"every": 10}, "one value"), ("140", {}, "one value"), ("2031-03-04", {"every": "20s"}, "plain numbers")],
)
def test_times_that_cannot_line_up_are_refused(write, time, keys, cause):
    graph = {"file": write("g.csv", TRACE), "round": "t", "every": 20}
    with pytest.raises(InputError, match=f"must line up by time.*{cause}"):
        plan_of(scenario(write("d.csv", f"agent,t,value\na,{time},1\n"), graph, **keys))


@pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
def test_a_belief_crosses_a_link_only_in_its_rounds(run, write, engine):
    """b meets c before it meets a, so what a read in round 1 never reaches c or d."""
    graph = {"file": write("g.csv", TRACE), "round": "t", "every": 20}

    def estimates(value):
        data = write("d.csv", f"agent,t,value\na,100,{value}\nb,100,0\nc,100,0\nd,100,0\n")
        summary = run(scenario(data, graph, every=20), engine).summary
        assert of_agents(summary, "rounds") == [4] * 4
        return np.array([summary["agents"][name]["estimate"] for name in "abcd"])

    assert (np.abs(estimates(8) - estimates(0)) > 1e-9).tolist() == [True, True, False, False]
