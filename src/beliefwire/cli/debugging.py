"""beliefwire debug."""

import sys
from bdb import BdbQuit
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def debug(
    directory: Annotated[Path, Argument(metavar="DIR", help="A run made with record.trace, or a host's traces.")],
    agent: Annotated[str | None, Option(metavar="NAME", help="Replay only this agent.")] = None,
    round_: Annotated[
        int | None, Option("--round", metavar="K", min=1, help="With --agent, stop in pdb just before this update.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the replay as a run directory.")] = None,
    stored: Annotated[bool, Option("--stored", help="Run the copy of your code in DIR, not the original.")] = False,
) -> None:
    """Replay the agents from their traces, and check them against the recording."""
    from beliefwire import api

    try:
        findings = api.debug(directory, agent, round_, out, stored)
    except BdbQuit:
        return
    print(findings.verdict, file=sys.stderr if findings.exit_status == 2 else sys.stdout)
    if out:
        print(f"Results: {out}" if findings.result else f"Nothing was written to {out}, since it would not be the run.")
    raise Exit(findings.exit_status)
