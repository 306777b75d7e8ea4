import struct

import msgpack
import numpy as np
import pytest
from helpers import sensors
from hypothesis import given
from hypothesis import strategies as st

import beliefwire
from beliefwire.agent.core import create_core
from beliefwire.agent.process import checkpoints as checkpoint
from beliefwire.coordinator.control.specs import AgentSpecs
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.protocol import messages as m
from beliefwire.protocol.channel import Channel, VersionMismatch, open_envelope
from beliefwire.protocol.codec import UNREADABLE, Malformed, decode, encode, holds_numbers, pack, read_frame
from beliefwire.protocol.faults import Faults

RUN = 77
GOOD = [1, RUN, "1", 0, 1, 1, 2, 0.0, struct.pack("<2d", 6.0, 2.0), 0, None]
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.text(max_size=4)
    | st.binary(max_size=20),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=8,
)


def spawn():
    plan = make_plan(beliefwire.scenario(sensors(3, 5, "path", model={"family": "gaussian-mean"})))
    return AgentSpecs(plan, RUN, on_real_clock=False).spawn(0, {}, set())


def waiting_agent():
    """Agent 0 of a path, having sent round 1 and waiting for agent 1."""
    core = create_core(spawn())
    core.command(m.Observations("0", 1, np.ones(5).tobytes(), []), 0.0)
    core.command(m.Start("0", 0.0), 0.0)
    return core


def test_a_spawn_survives_the_wire():
    assert decode(encode(spawn())) == spawn()


def test_a_good_frame_ends_the_round():
    core = waiting_agent()
    core.receive(read_frame(msgpack.packb(GOOD[:10])), 0.1)
    assert core.belief.tolist() == [[1 + 6 / 6, 1 + 2 / 6]]
    assert [(names, frame.round) for names, frame in core.outbox] == [(("1",), 1), (("1",), 2)]


def test_a_frame_with_two_rounds_does_the_work_of_two_frames():
    apart, together = waiting_agent(), waiting_agent()
    first, second = GOOD[8], struct.pack("<2d", 30.0, 12.0)
    apart.receive(m.Frame(*GOOD), 0.1)
    apart.receive(m.Frame(*GOOD[:4], 2, *GOOD[5:8], second, 0), 0.1)
    together.receive(m.Frame(*GOOD[:4], 2, *GOOD[5:8], second, 0, first), 0.1)
    assert together.round == 3 and together.belief.tolist() == apart.belief.tolist()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (1, RUN + 1),
        (2, "2"),
        (3, -1),
        (8, bytes(8)),
        (8, bytes(17)),
        (8, struct.pack("<2d", np.nan, 1)),
        (8, struct.pack("<2d", 1, -np.inf)),
        (10, bytes(8)),
        (10, struct.pack("<2d", np.nan, 1)),
    ],
    ids=[
        "other run",
        "no neighbour",
        "old incarnation",
        "short",
        "long",
        "nan",
        "infinite",
        "short before",
        "nan before",
    ],
)
def test_a_bad_frame_is_counted_and_dropped(field, value):
    core = waiting_agent()
    core.receive(m.Frame(*GOOD[:field], value, *GOOD[field + 1 :]), 0.1)
    assert (core.rejected, core.round, core.belief.tolist()) == (1, 1, [[0, 0]])


@given(st.integers(0, 10), anything)
def test_no_value_in_any_field_upsets_an_agent(field, value):
    core = waiting_agent()
    try:
        frame = read_frame(msgpack.packb([*GOOD[:field], value, *GOOD[field + 1 :]]))
    except UNREADABLE:
        return
    core.receive(frame, 0.1)
    assert np.isfinite(core.belief).all()


@given(
    st.binary(max_size=60) | anything.map(msgpack.packb) | anything.map(lambda body: msgpack.packb([1, "Report", body]))
)
def test_garbage_is_malformed(data):
    with pytest.raises(Malformed):
        decode(data)
    with pytest.raises(UNREADABLE):
        read_frame(data)


OPTIONS = msgpack.packb([1, "Welcome", [[], 1, ["f", {}, {}, None, None], {}, {"any": None}]])[:-1]


@pytest.mark.parametrize(
    "data",
    [
        b"\x91" * 100_000,
        b"\xdd\xff\xff\xff\xff",
        OPTIONS + b"\x91" * 1_000_000 + b"\x01",
        OPTIONS + b"\xdd\x7f\xff\xff\xff",
        OPTIONS + b"\x81\x80\x01",
        OPTIONS + b"\xc7\x0c\xff" + bytes(4) + b"\x7f" * 8,
        OPTIONS + b"\xa1\xff",
        msgpack.packb([1, "Surprise", []]),
        msgpack.packb([2, *GOOD[1:]]),
        msgpack.packb([*GOOD, 0]),
        msgpack.packb([*GOOD[:7], np.nan, *GOOD[8:]]),
        msgpack.packb([*GOOD[:8], msgpack.ExtType(1, b""), 0]),
        msgpack.packb(GOOD).replace(b"\xa11", b"\xa1\xff"),
    ],
    ids=range(13),
)
def test_deep_huge_newer_and_extended_messages_are_malformed(data):
    assert decode(OPTIONS + b"\x01").observations == {"any": 1}
    with pytest.raises(Malformed):
        decode(data)
    with pytest.raises(UNREADABLE):
        read_frame(data)


def test_a_frame_is_plain_msgpack():
    assert msgpack.unpackb(pack(m.Frame(*GOOD[:7], np.float64(0.0), *GOOD[8:]))) == GOOD


@given(st.lists(st.floats(), min_size=1, max_size=6))
def test_the_quick_check_of_numbers_agrees_with_numpy(values):
    array = np.array(values)
    assert holds_numbers(array.tobytes(), False) == np.isfinite(array).all()
    assert holds_numbers(array.tobytes(), True) == (np.isfinite(array) | np.isneginf(array)).all()


@given(st.lists(st.booleans(), max_size=80))
def test_a_channel_delivers_once_and_in_order_whatever_is_lost(losses):
    sender, receiver, received = Channel(1), Channel(1), []
    fate = iter(losses)
    for step in range(120):
        if step < 20:
            sender.post(m.Release("a", step))
        sender.watch(float(step))
        forth = sender.seal()
        if not next(fate, False):
            received += receiver.accept(open_envelope(forth))
        if not next(fate, False):
            sender.accept(open_envelope(receiver.seal()))
    assert [message.round for message in received] == list(range(20)) and sender.settled


def test_an_envelope_of_another_version_says_so():
    with pytest.raises(VersionMismatch, match="version 9"):
        open_envelope(msgpack.packb([9, "whatever follows"]))


def fates(kind, values, count=20_000):
    faults = Faults(1, "a", 0, [m.Fault(0, kind, m.Window(), {"b": values})])
    faults.refresh(0.0, 1)
    return faults, np.array([len(faults.transmit(("b",), m.Frame(*GOOD), 0.0)) for _ in range(count)])


@pytest.mark.parametrize(("rate", "burst"), [(0.0, 1), (0.3, 1), (0.3, 5), (0.9, 2), (1.0, 3)])
def test_loss_has_its_rate(rate, burst):
    assert 1 - fates("loss", [rate, burst])[1].mean() == pytest.approx(rate, abs=0.015 if 0 < rate < 1 else 0)


def test_bursts_have_their_length():
    lost = fates("loss", [0.3, 5])[1] == 0
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(5, rel=0.1)


def test_jitter_spreads_delays_around_the_mean():
    faults, at_once = fates("delay", [0.1, 0.05], 2000)
    assert not at_once.any() and not faults.due(0.0499)
    assert len(faults.due(0.1)) == pytest.approx(1000, rel=0.1) and faults.due(0.15) and not faults.due(9)


def test_a_bandwidth_cap_spaces_messages_and_bounds_its_queue():
    faults, _ = fates("bandwidth", [640.0], 200)  # ten frames a second
    assert len(faults.due(1.01)) == 10 and len(faults.due(1e9)) == 55 and faults.counts["queue"] == 135


def test_a_torn_checkpoint_falls_back_on_the_one_before(tmp_path):
    store = checkpoint.Checkpoints(str(tmp_path / "agent"), RUN)
    for round_ in (1, 2, 3):
        store.save({"round": round_, "x": np.arange(6.0).reshape(2, 3), "t": (1, {2})})
    state = checkpoint.Checkpoints(str(tmp_path / "agent"), RUN).latest()
    assert (state["round"], state["x"].tolist(), state["t"]) == (3, [[0, 1, 2], [3, 4, 5]], (1, {2}))
    newest = tmp_path / "agent.b"
    whole = newest.read_bytes()
    for length in range(len(whole)):
        newest.write_bytes(whole[:length])
        assert checkpoint.Checkpoints(str(tmp_path / "agent"), RUN).latest()["round"] == 2
    assert checkpoint.Checkpoints(str(tmp_path / "agent"), RUN + 1).latest() is None
    newest.write_bytes(whole[:4] + b"\x02" + whole[5:])
    with pytest.raises(ValueError, match="newer beliefwire"):
        store.latest()
