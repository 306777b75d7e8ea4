"""The agent's core: given these inputs, it has these effects."""

import numpy as np
import pytest
from msgspec.structs import replace
from scripted import RUN, Script, spec_of

from beliefwire.agent.core.agent import TRANSITIONS, Timeout, Trigger
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import Malformed, bundle, encode, unbundle

CRASH = [{"kind": "crash", "agents": ["0"], "at": "1h", "duration": "1s"}]  # It makes the agent keep checkpoints.


def belief(report):
    return np.frombuffer(report.belief).tolist()


def test_a_round_ends_when_every_neighbour_has_been_heard():
    agent = Script(spec_of("1"))
    assert agent.opening == ["frame 1 to 0,2"]
    assert agent.frame(1, sender="0") == []
    assert agent.frame(1, sender="2") == ["frame 2 to 0,2"]
    assert belief(agent.finish()) == pytest.approx([1 + 2 * 6 / 6, 1 + 2 * 2 / 6])


def test_an_early_frame_is_kept_and_a_repeated_one_changes_nothing():
    agent = Script(spec_of())
    assert agent.frame(2) == ["ask 1 up to 1"], "the gap shows that frame 1 is lost"
    assert agent.frame(1) == ["frame 2 to 1", "frame 3 to 1"]
    assert agent.frame(1) == agent.frame(2) == []
    assert agent.frame(4) == [], "a link that has been seen to reorder frames gets the benefit of the doubt"


def hear_copies(agent, rounds, then_originals=False):
    """Every fourth frame from agent 2 comes as a copy. Returns what the agent did at the end of the last round."""
    for round_ in rounds:
        agent.frame(round_, sender="0")
        done = agent.frame(round_, sender="2", resent=round_ % 4 == 0)
        if then_originals:
            agent.frame(round_, sender="2")
    return done


def test_spare_copies_go_over_a_lossy_link_for_as_long_as_it_is_lossy():
    agent = Script(spec_of("1", rounds=200))
    assert hear_copies(agent, range(1, 60)) == ["frame 60 to 0,2", "resend 60 to 2,2,2"], "0.25 ** 4 is under 1%"
    for round_ in range(60, 120):
        done = agent.frame(round_, sender="0") + agent.frame(round_, sender="2")
    assert done == ["frame 120 to 0,2"]
    traffic = agent.finish().counts.traffic
    for name in "02":
        sent = [message for names, message in agent.sends for to in names if to == name]
        assert traffic[name] == (120 * 24, sum(len(encode(message)) for message in sent), len(sent))


def test_a_frame_that_a_copy_overtook_was_not_lost():
    assert hear_copies(Script(spec_of("1", rounds=200)), range(1, 60), then_originals=True) == ["frame 60 to 0,2"]


def test_small_messages_for_one_neighbour_travel_together_and_in_order():
    first, second, large = (m.Frame(RUN, "0", 0, r, 2, 0.0, bytes(size)) for r, size in ((1, 8), (2, 8), (3, 5000)))
    parcels = bundle([(["a", "b", "c"], first), (["a", "a"], second), (["c"], large)])
    assert [(name, list(unbundle(data))) for names, data in parcels for name in names] == [
        ("a", [first, second, second]),
        ("b", [first]),
        ("c", [first]),
        ("c", [large]),
    ]


@pytest.mark.parametrize(("size", "together"), [(8, True), (5000, False)])
def test_a_pair_of_frames_travels_together_if_it_is_small(size, together):
    (first, second), partners = (m.Frame(RUN, "0", 0, r, 2, 0.0, bytes(size)) for r in (1, 2)), ["a", "b"]
    parcels, got = bundle([(partners, first), (partners, second), (["c"], second)]), {"a": [], "b": [], "c": []}
    for names, data in parcels:
        for name in names:
            got[name].append(list(unbundle(data)))
    pair = [[first, second]] if together else [[first], [second]]
    assert got == {"a": pair, "b": pair, "c": [[second]]}


@pytest.mark.parametrize("data", [b"", b"\x90", b"\x91\x90", encode([m.Hold("0")]), encode([[m.Hold("0")]])])
def test_a_bundle_holds_only_frames_and_statuses(data):
    with pytest.raises(Malformed):
        unbundle(data)


def test_a_dropped_frame_is_asked_for_and_resent():
    waiting, neighbour = Script(spec_of()), Script(spec_of("1"))
    assert waiting.wait_for("ask 1 up to 1") < 0.2
    assert neighbour.status(1, asks=True, sender="0") == ["resend 1 to 0", "status 1 up to 0"]
    assert waiting.give(neighbour.sent[-2]) == ["frame 2 to 1"]


def test_the_resend_timer_follows_what_the_agent_sees_and_not_what_was_injected():
    def wait_s(resent, **sections):
        agent = Script(spec_of(**sections))
        agent.frame(1, resent=resent)
        return agent.wait_for("ask")

    harmless = [{"kind": "loss", "rate": 1e-12}]
    assert wait_s(False) == wait_s(False, faults=harmless)
    assert wait_s(True) == wait_s(True, faults=harmless) < wait_s(False) / 5


def test_slow_rounds_lengthen_the_wait_before_a_resend():
    def wait_s(round_s):
        agent = Script(spec_of())
        for round_ in range(1, 10):
            agent.wait_for("nothing", round_s)
            agent.now_s = round_ * round_s
            agent.frame(round_)
        return agent.wait_for("ask 10")

    assert wait_s(0.04) > 3 * wait_s(0.001)


def test_a_silent_neighbour_is_given_up_after_the_patience_and_its_weight_stays_with_the_agent():
    agent = Script(spec_of(timing={"patience": "1s"}))
    assert 1 < agent.wait_for("log gave-up") < 1.4
    agent.wait_for("nothing", 1)
    assert belief(agent.finish()) == [50, 50]


def test_an_agent_that_was_paused_does_not_suspect_its_neighbours():
    agent = Script(spec_of(timing={"patience": "1s"}))
    agent.now_s = 100.0
    assert "log gave-up" not in agent.give(Timeout(was_paused=True))


def test_a_link_comes_back_from_the_later_of_the_two_offered_rounds():
    agent = Script(spec_of(timing={"patience": "1s", "tick": "10ms"}))
    agent.wait_for("log gave-up")
    assert agent.status(1) == ["log heard-again"]
    assert agent.status(1, "heard", epoch=1) == ["ask 3 offered from 3 to 1"]
    assert agent.wait_for("frame", 0.5) is None, "it holds at the round that it offered"
    assert agent.status(9, "up", epoch=1, since=9)[0] == "status 3 up from 9 to 1"
    assert agent.wait_for("frame 9") == pytest.approx(0.01), "the missed rounds take no ticks"


def test_a_neighbour_that_cannot_hear_the_agent_is_left_out_too():
    agent = Script(spec_of())
    assert agent.status(7, "suspected", epoch=1) == ["ask 1 heard to 1", "log cut-off"]
    agent.wait_for("nothing", 1)
    assert belief(agent.finish()) == [50, 50]


def test_the_end_that_missed_a_round_makes_up_the_flow_that_the_other_counted():
    agent = Script(spec_of())
    agent.status(2, "suspected", epoch=1)
    agent.status(2, "heard", epoch=1, statement=(-2, -1, -1, 1))
    assert belief(agent.finish()) == [1 + 2, 1 + 1], "its own observation, and the flow"


def test_statuses_that_piled_up_during_a_pause_get_one_answer():
    agent = Script(spec_of())
    answers = [agent.status(round_, "suspected", epoch=1, asks=True) for round_ in range(5, 50)]
    assert answers == [["ask 1 heard to 1", "log cut-off"]] + [[]] * 44


def test_a_statement_of_the_wrong_size_is_dropped():
    agent = Script(spec_of())
    agent.status(2, "suspected", epoch=1)
    assert agent.status(2, "heard", epoch=1, statement=(1, 1)) == []
    assert agent.finish().counts.rejected == 1


def test_an_agent_holds_for_an_outage_by_the_clock_until_it_is_released():
    agent = Script(spec_of())
    agent.give(m.Hold("0"))
    assert (agent.report.phase, agent.frame(1)) == (m.Phase.AWAITING_OUTAGE, [])
    assert agent.give(m.Release("0", 1)) == ["frame 2 to 1"]


def test_a_restart_goes_on_in_mid_round_and_says_the_same_again():
    spec = spec_of(faults=CRASH)
    first = Script(spec)
    first.frame(1)
    second = Script(replace(spec, incarnation=1, restart="checkpoint"), first.saved)
    assert second.opening == ["ask 2 up to 1", "resend 1 to 1", "resend 2 to 1"]
    assert second.sent[-1].payload == first.sent[-1].payload
    assert second.frame(2) == first.frame(2) == ["frame 3 to 1"]
    assert second.sent[-1].payload == first.sent[-1].payload


def test_an_empty_restart_erases_the_belief_once_the_round_is_over():
    spec = spec_of(faults=CRASH)
    first = Script(spec)
    first.frame(1)
    second = Script(replace(spec, incarnation=1, restart="empty"), first.saved)
    second.frame(2)
    report = second.finish()
    assert (belief(report), report.observations, report.observations_lost) == ([0, 0], 0, 2)


def test_a_restart_without_a_checkpoint_breaks_its_links():
    agent = Script(replace(spec_of(), incarnation=3, restart="checkpoint"))
    assert agent.opening == ["ask 1 heard to 1"]
    assert agent.sent[0].epoch == 3 << 32


def test_a_replaced_incarnation_is_no_longer_believed():
    agent = Script(spec_of())
    assert agent.status(1, incarnation=2) == ["log heard-again"]
    assert agent.frame(1, incarnation=1) == []
    assert agent.finish().counts.rejected == 1


def test_the_agent_waits_before_the_round_of_its_outage():
    agent = Script(spec_of(faults=[{"kind": "pause", "agents": ["0"], "at": 2, "duration": "1s"}]))
    assert agent.frame(1) == []
    assert (agent.report.phase, agent.report.rounds) == (m.Phase.AWAITING_OUTAGE, 1)
    assert agent.give(m.Release("0", 1)) == []
    assert agent.give(m.Release("0", 2)) == ["frame 2 to 1"]


def test_a_finished_agent_still_answers_for_its_last_frame():
    agent = Script(spec_of(rounds=1))
    agent.frame(1)
    assert agent.report.phase is m.Phase.DONE
    assert agent.status(1, asks=True) == ["resend 1 to 1", "status 2 up to 1"]


def test_a_speaker_stays_within_a_window_of_a_listener_that_it_does_not_hear():
    agent = Script(spec_of(graph={"kind": "path", "n": 3, "directed": True}))
    assert agent.opening == [f"frame {round_} to 1" for round_ in range(1, 17)]
    assert agent.status(3) == ["frame 17 to 1", "frame 18 to 1"]


def test_a_free_running_agent_keeps_its_own_time():
    agent = Script(spec_of(timing={"mode": "free", "tick": "10ms"}))
    assert agent.wait_for("frame 1") <= 0.01
    assert agent.frame(40) == []
    assert agent.wait_for("frame 2") == pytest.approx(0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"run": RUN + 1},
        {"sender": "2"},
        {"incarnation": -1},
        {"payload": bytes(8)},
        {"payload": bytes(25)},
        {"payload": np.array([np.nan, 1, 1]).tobytes()},
        {"payload": np.array([1, -np.inf, 1]).tobytes()},
    ],
    ids=["other run", "no neighbour", "old incarnation", "short", "long", "nan", "infinite"],
)
def test_a_bad_frame_is_counted_and_dropped(changes):
    agent = Script(spec_of())
    assert agent.give(replace(m.Frame(RUN, "1", 0, 1, 2, 0.0, bytes(24)), **changes)) == []
    report = agent.finish()
    assert (report.counts.rejected, report.rounds, belief(report)) == (1, 0, [0, 0])


def test_every_phase_can_be_reached_and_can_be_finished():
    assert {m.Phase.STARTING, *TRANSITIONS.values()} == set(m.Phase)
    assert all((phase, Trigger.FINISH) in TRANSITIONS for phase in m.Phase)


def test_during_a_cut_the_frames_from_before_it_are_resent_unasked():
    agent = Script(spec_of(rounds=3, faults=[{"kind": "partition", "agents": ["0"], "at": 2}]))
    agent.frame(1)
    assert agent.wait_for("resend 1 to 1") < 2
    agent.status(2)
    assert agent.wait_for("resend", 5) is None
