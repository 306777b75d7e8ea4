"""The timeline's lanes and messages, against a simulated run's known clock."""

import pytest
from helpers import sensors

from beliefwire import InputError
from beliefwire.analysis.timeline import Timeline
from beliefwire.coordinator.engines.simulated import LATENCY_S


def test_each_outage_and_time_out_is_in_its_agents_lane(run):
    faults = [
        {"kind": "pause", "agents": ["1"], "at": "100ms", "duration": "300ms"},
        {"kind": "crash", "agents": ["4"], "at": "600ms"},
    ]
    timeline = Timeline(run(sensors(6, 100, timing={"tick": "10ms", "patience": "100ms"}, faults=faults)))
    pause, crash = timeline.spans
    assert pause[:4] == ("pause", 1, pytest.approx(0.1), pytest.approx(0.4))
    assert crash[:4] == ("crash", 4, pytest.approx(0.6), timeline.end) and timeline.end > 0.99
    assert {(mark.lane, mark.text) for mark in timeline.marks if mark.kind == "gave-up"} == {
        (lane, f"gave up on {name}") for name in (1, 4) for lane in (name - 1, name + 1)
    }
    assert {mark.lane for mark in timeline.marks if mark.kind == "relinked"} == {0, 1, 2}


def test_the_array_engines_lanes_are_in_rounds(run):
    result = run(sensors(faults=[{"kind": "crash", "agents": ["2"], "at": 10, "duration": 5}]), "array")
    assert [span[:4] for span in Timeline(result).spans] == [("crash", 2, 10, 15)]
    with pytest.raises(InputError, match="has none"):
        result.report(round=3)


def test_the_messages_around_a_round_are_those_that_arrived(run):
    exchange = Timeline(run(sensors(timing={"tick": "10ms"}, record={"trace": True}))).exchange("0", 20)
    assert exchange.names == ["1", "0", "5"]
    assert sorted((m.round, m.speaker, m.listener) for m in exchange.messages) == [
        (round_, *arc) for round_ in range(17, 24) for arc in ((0, 1), (1, 0), (1, 2), (2, 1))
    ]
    assert all(m.received_s - m.sent_s == pytest.approx(LATENCY_S) for m in exchange.messages)
