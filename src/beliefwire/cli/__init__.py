"""The command line. Commands import what they need when they run, so that --help and errors come at once."""

import gc
import sys
from time import monotonic

BEGAN_S = monotonic()
YOUNG_OBJECTS = 20_000  # With Python's own threshold, the collector takes an eighth of a short command's time.


def main() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    from beliefwire.cli.app import app
    from beliefwire.protocol.errors import InputError, RunError
    from beliefwire.streams import guard_streams

    output = guard_streams()
    status: int | str | None = 0
    try:
        app(prog_name="beliefwire")
    except SystemExit as ending:
        status = ending.code
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 3
    sys.stdout.flush()
    # A reader that closed its pipe wanted no more. Any other failure has lost output that was wanted.
    if output.failure and not isinstance(output.failure, BrokenPipeError):
        print(f"error: cannot write to standard output: {output.failure.strerror}.", file=sys.stderr)
        status = status or 3
    gc.collect()  # Users' objects are finalised here, so the interpreter need not take every library apart at exit.
    gc.freeze()
    sys.exit(status)
