"""Live lines as instruments write them, and the log that keeps them."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefwire.agent.host import reading_log
from beliefwire.agent.host.line_parser import BadLine, LineParser
from beliefwire.agent.host.lines import read_lines
from beliefwire.agent.host.reading_log import ReadingLog
from beliefwire.cli import describing
from beliefwire.protocol.messages import Model

AGENTS = ["North", "south"]


def parsed(lines, family="gaussian-mean", **options):
    parser, found = LineParser(options, Model(family, {}, {}, None, None), AGENTS), []
    for line in lines:
        try:
            found += parser.parse(line)
        except BadLine:
            found.append("bad")
    return found


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ([b"North,1.5", b"south,2"], {}),
        ([b"\xef\xbb\xbfValue;Time;AGENT\r", b"1,5;12:00;north\r", b";;\r", b"2;12:01;South\r"], {}),
        ([b"# a comment", b"", b"North \t 1.5", b"south   2", b"south,NA"], {}),
        ([b'{"Agent": "North", "value": 1.5, "rssi": -70}', {"agent": "south", "value": 2}], {}),
        ([("North", np.float32(1.5)), ["south", 2], ("south", None)], {}),
        (["x,North,1.5", "y,south,2", "y,south,-999.0"], {"agent": 2, "value": [3], "missing": [-999]}),
        (["time,north,south", "1,1.5,", "2,,2"], {"layout": "columns"}),
        (
            ["agent,what,value", "North,t,1.5", "North,h,9", "west,t,7", "south,T,2"],
            {"where": {"what": ["t"]}, "unmatched": "ignore"},
        ),
    ],
)
def test_spellings_give_the_same_readings(lines, options):
    assert parsed(lines, **options) == [(0, [1.5]), (1, [2.0])]


@pytest.mark.parametrize(
    "line",
    [b"west,1", b"North,warm", b"North", b"North,1,5", b"North;1,500", b"North,inf", b"\xff\x00", b"{1", b"1" * 70_000],
)
def test_a_bad_line_spoils_no_other(line):
    assert parsed([line, b"south,2"]) == ["bad", (1, [2.0])]


def test_a_followed_file_gives_whole_lines_once_across_rotation_and_restart(tmp_path):
    path = tmp_path / "in.csv"
    path.write_bytes(b"a,1\na,2")
    lines = read_lines(str(path), "", False, lambda: True)
    assert [line.text for line in next(lines)] == [b"a,1"]
    with path.open("ab") as file:
        file.write(b"5\n")
    (second,) = next(lines)
    assert second.text == b"a,25"
    with path.open("ab") as file:
        file.write(b"a,3\n")
    assert [line.is_old for line in next(read_lines(str(path), second.position, False, lambda: True))] == [
        True,
        True,
        False,
    ]
    os.rename(path, tmp_path / "old.csv")
    path.write_bytes(b"b,1\nb,22\n")
    assert [line.text for _ in range(2) for line in next(lines)] == [b"a,3", b"b,1", b"b,22"]
    assert not any(line.is_old for line in next(read_lines(str(path), second.position, False, lambda: True)))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1), st.floats(-1e9, 1e9)), max_size=40), st.integers(1, 30))
def test_the_log_gives_back_each_reading_in_its_round_after_a_torn_write(tmp_path_factory, steps, first):
    path, names = tmp_path_factory.mktemp("log") / "log.csv", ['a,"b', "c"]
    rounds = 1 + np.cumsum([step for step, *_ in steps], dtype=int)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading_log, "INDEX_ENTRIES", 8), patch.setattr(reading_log, "BLOCK_VALUES", 6)
        for half in (slice(20), slice(20, None)):
            log = ReadingLog(path, names, ["value"], ())
            for round_, (_, agent, value) in zip(rounds[half], steps[half], strict=True):
                log.append(round_, [((agent, [value]), "")])
            log.close()
            with path.open("ab") as file:
                file.write(b"999,c,12")
        found, start = [], first
        while start <= 130:
            block = log.block(start, 130)
            for offset in range(block.rounds):
                values = block.part(offset, offset + 1).values[..., 0]
                found += [
                    (start + offset, agent, values[slot, agent]) for slot, agent in np.argwhere(~np.isnan(values))
                ]
            start += block.rounds
    assert sorted(found) == sorted(
        (r, agent, value) for r, (_, agent, value) in zip(rounds, steps, strict=True) if r >= first
    )


def test_inspect_describes_a_run_without_an_end(capsys):
    describing.inspect("quickstart", settings=["rounds=forever"])
    assert "no fixed number" in capsys.readouterr().out
