"""What a hunt draws, and how it judges one schedule."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from planted import ring

import beliefwire
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.plan.building import amend_plan, make_plan
from beliefwire.coordinator.scenario.hunt import KINDS, Hunt
from beliefwire.experiments.hunting.judge import Judge, Ruling
from beliefwire.experiments.hunting.schedules import Schedules
from beliefwire.protocol.times import seconds

TICKING = {"tick": "10ms", "patience": "50ms"}
SPLIT = {"kind": "partition", "agents": ["0", "1", "2", "3"], "at": 1, "duration": 14}


def plan_of(scenario):
    return make_plan(beliefwire.scenario(scenario))


def drawn(plan, **bounds):
    schedules = []
    Schedules(plan, Hunt(**bounds)).search(schedules.append, seed=0, tries=300)
    return schedules


def judge(scenario, *schedule):
    return Judge(plan_of(scenario), Hunt(), on_tick=lambda: None).judge(list(schedule))


def two_camps(rule, **expect):
    truth = {"values": [0] * 4 + [9] * 4}
    return ring(graph={"kind": "path", "n": 8}, observations={"truth": truth}, expect=expect) | {"rule": {"name": rule}}


def test_by_default_faults_heal_by_half_time_and_nobody_lies_or_forgets():
    schedules = drawn(plan_of(ring(timing={"mode": "free", **TICKING})))
    faults = [fault for schedule in schedules for fault in schedule]
    assert {len(schedule) for schedule in schedules} == {1, 2, 3}
    assert {fault["kind"] for fault in faults} == {*KINDS} - {"churn", "join", "stubborn", "lying"}
    assert not any("restart" in fault for fault in faults)
    ends = [sum(x if isinstance(x, int) else seconds(x) / 0.01 for x in (f["at"], f["duration"])) for f in faults]
    assert 14 <= max(ends) <= 15.2
    assert {seconds(f["duration"]) > 0.05 for f in faults if isinstance(f["duration"], str)} == {False, True}


def test_wider_bounds_draw_every_kind_and_the_plan_takes_them_all():
    plan = plan_of(ring(timing=TICKING))
    schedules = drawn(plan, kinds=KINDS, lie=9.0, for_good=True, restart=["checkpoint", "empty"], agents=["1", "2"])
    faults = [fault for schedule in schedules for fault in schedule]
    assert {fault["kind"] for fault in faults} == {*KINDS}
    assert {"empty", None} == {fault.get("restart") for fault in faults}
    assert Counter("duration" in fault for fault in faults if fault["kind"] == "crash")[False]
    assert all({"1", "2"} >= {*f["agents"]} if "agents" in f else {"1", "2"} & {*f["links"][0]} for f in faults)
    assert all(len(amend_plan(plan, {"faults": schedule}).faults) == len(schedule) for schedule in schedules)


def test_liars_need_a_lie():
    with pytest.raises(beliefwire.InputError, match="hunt: give `lie`"):
        beliefwire.scenario(ring(hunt={"kinds": ["lying"]}))


def test_a_correct_rule_that_lacks_rounds_is_no_find(run):
    scenario = two_camps("geometric", disagreement={"max": 2.9})
    assert [run(scenario, faults=faults).exit_status for faults in ([], [SPLIT])] == [0, 1]
    assert judge(scenario, SPLIT).ruling is Ruling.SLOW


@pytest.mark.parametrize("window", [{"at": "1h"}, {"at": 20, "duration": 20}], ids=["never happens", "never heals"])
def test_a_fault_that_never_happened_or_healed_is_no_find(run, window):
    scenario = two_camps("geometric", disagreement={"max": 2.9})
    assert run(scenario, faults=[SPLIT | window]).exit_status == 1
    assert judge(scenario, SPLIT | window).ruling is Ruling.VOID


def test_lasting_harm_is_a_find_though_more_observations_would_hide_it(run):
    crash = {"kind": "crash", "agents": ["0"], "at": 8, "duration": 1}
    assert run(ring("CountsTwice", faults=[crash], rounds=60)).exit_status == 0
    assert judge(ring("CountsTwice"), crash).ruling is Ruling.BROKE
    assert judge(ring("CountsTwice"), crash | {"at": 7}).ruling is Ruling.HELD


def test_quiet_rounds_follow_the_same_observations():
    plan = plan_of(ring())
    longer = amend_plan(replace(plan, quiet_rounds=30), {"rounds": 60})
    own, padded = (np.frombuffer(each.source.batch(2, 1).values) for each in (plan, longer))
    np.testing.assert_array_equal(padded, [*own, *[np.nan] * 30])


def test_a_bound_on_recovery_needs_no_fault_of_the_scenarios_own():
    scenario = two_camps("geometric", recovery={"max": "1h"})
    assert judge(scenario, SPLIT | {"at": 10, "duration": 2}).ruling is Ruling.HELD


def test_no_run_sees_the_globals_of_an_earlier_one():
    same = Judge(plan_of(ring("CountsInAGlobal")), Hunt(), on_tick=lambda: None)
    pause = {"kind": "pause", "agents": ["0"], "at": 2, "duration": 1}
    assert [same.judge([pause]).ruling for _ in range(6)] == [Ruling.HELD] * 6


def test_a_run_that_never_ends_on_the_simulated_clock(monkeypatch):
    same = Judge(plan_of(ring(timing=TICKING)), Hunt(), on_tick=lambda: None)
    monkeypatch.setattr(Coordinator, "_has_work", lambda self: True)
    trial = same.judge([{"kind": "pause", "agents": ["0"], "at": 2, "duration": 1}])
    assert trial[1:] == (Ruling.BROKE, "The run hung: no agent did a round for 61.8 s on the simulated clock.")
