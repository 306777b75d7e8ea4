"""A logged event as a phrase that follows its agent's name."""

from typing import Any

_PHRASES = {
    "gave-up": "gave up on {neighbour}",
    "heard-again": "heard again from {neighbour}",
    "cut-off": "was cut off from {neighbour}",
    "relinked": "took up its link with {neighbour} again",
    "began": "{kind} began",
    "ended": "{kind} ended",
    "lost": "lost: {cause}",
    "failed": "{reason}",
    "truth": "truth became {truth}",
    "host-reconnected": "host {host} reconnected",
    "host-replaced": "host {host} took over",
}


def event_in_words(event: dict[str, Any]) -> str:
    return _PHRASES.get(event["event"], event["event"].replace("-", " ")).format_map(event)
