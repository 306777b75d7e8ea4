"""The command line. Commands import what they need when they run, so that --help and errors come at once."""

import sys
from time import monotonic

BEGAN_S = monotonic()


def main() -> None:
    from beliefwire.cli.app import app
    from beliefwire.protocol.errors import InputError, RunError

    try:
        app(prog_name="beliefwire")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
