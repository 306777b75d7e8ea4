"""Standard output that is closed or full."""

import os
import subprocess
import sys

import pytest
from helpers import OWN_RULE, sensors

TALKING = OWN_RULE.replace("        return", "        print('.' * 10_000)\n        return")


@pytest.fixture
def command(tmp_path):
    def command(*arguments, stderr=subprocess.PIPE, **options):
        line = [sys.executable, "-m", "beliefwire", *arguments]
        return subprocess.run(line, cwd=tmp_path, stderr=stderr, text=True, timeout=150, **options)

    return command


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_closed_pipe_keeps_the_exit_status_and_the_report(command, closed_pipe, write, tmp_path):
    write("mine.py", TALKING)
    path = write("s.toml", sensors(rounds=3, rule={"name": "mine.py:Mine"}))
    done = command("run", path, "--engine", "array", "--out", "out", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "out/report.html").is_file()
    done = command("sweep", path, "seed=1", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("arguments", "status"), [(["scenarios"], 0), (["--help"], 0), (["run", "nothing"], 2)])
def test_every_command_keeps_its_status_with_nobody_reading(command, closed_pipe, arguments, status):
    assert command(*arguments, stdout=closed_pipe, stderr=closed_pipe).returncode == status


def test_a_run_needs_no_standard_streams(command, tmp_path):
    arguments = "run", "quickstart", "--engine", "array", "--no-report", "--out", "out"
    assert command(*arguments, preexec_fn=lambda: os.closerange(1, 3)).returncode == 0
    assert (tmp_path / "out/predictions.json").is_file()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--version"], 3),
        (["deploy", "compose", "quickstart"], 3),
        (["run", "quickstart", "--engine", "array", "--no-report", "--set", "expect.error.max=0"], 1),
    ],
)
def test_a_full_standard_output_is_told_and_is_no_success(command, arguments, status):
    with open("/dev/full", "w") as full:
        done = command(*arguments, stdout=full)
    assert done.stderr == "error: cannot write to standard output: No space left on device.\n"
    assert done.returncode == status
