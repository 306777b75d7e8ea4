"""Distributed Bayesian learning on real processes, with real crashes and delays.

>>> import beliefwire
>>> result = beliefwire.run("karate")
>>> result.metrics.tail()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beliefwire.agent.codecs import Codec
    from beliefwire.agent.rules import Heard, Rule
    from beliefwire.api import debug, hunt, inspect, load, load_sweep, run, scenario, sweep
    from beliefwire.coordinator.scenario import Scenario
    from beliefwire.protocol.errors import InputError, RunError
    from beliefwire.result import Result, SweepResult

__version__ = "0.4.1"
__all__ = [
    "Codec",
    "Heard",
    "InputError",
    "Result",
    "Rule",
    "RunError",
    "Scenario",
    "SweepResult",
    "debug",
    "hunt",
    "inspect",
    "load",
    "load_sweep",
    "run",
    "scenario",
    "sweep",
]

# Every agent imports this package, so nothing is loaded until it is asked for.
_HOMES = {
    "Codec": "agent.codecs",
    "Heard": "agent.rules",
    "Rule": "agent.rules",
    "InputError": "protocol.errors",
    "RunError": "protocol.errors",
    "Result": "result",
    "SweepResult": "result",
    "Scenario": "coordinator.scenario",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'beliefwire' has no attribute {name!r}")
    return getattr(import_module(f"beliefwire.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
