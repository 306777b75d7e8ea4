"""Which agents are down and which links are faulty after some events, as each type of fault says of itself."""

from collections.abc import Mapping, Sequence
from typing import Any

from beliefwire.protocol.faults import LinkFault, Outage, Window, kinds_of

LOOKS = ("cut", "lossy", "slow")  # A link with several faults gets the first of their looks.
Event = Mapping[str, Any]


def states(events: Sequence[Event], index: Mapping[str, int]) -> list[str]:
    """running, paused, dead or absent, for each agent."""
    outages = kinds_of(Outage)
    after = {name: "paused" if kind.keeps_process else "dead" for name, kind in outages.items()} | {"lost": "dead"}
    after |= dict.fromkeys(("start", "found", *(kind.ends_as for kind in outages.values())), "running")
    found = ["absent" if events else "running"] * len(index)
    for event in events:
        if event["event"] in after:
            found[index[event["agent"]]] = after[event["event"]]
    return found


def looks(began: Event) -> dict[str, str]:
    """How to draw the link to each neighbour that a fault touches. One that neither cuts nor delays is lossy."""
    if not (kind := kinds_of(LinkFault).get(began["kind"])):
        return {}
    fault = kind(number=began["fault"], window=Window(), links=began["links"])
    return {
        name: "cut" if fault.cuts(name) else "slow" if fault.holds_up_s(name, 1) else "lossy" for name in fault.links
    }


def marked_links(events: Sequence[Event], index: Mapping[str, int]) -> dict[str, list[tuple[int, int]]]:
    """The pairs of agents whose link has each look."""
    unended, worst = {}, dict[tuple[int, int], str]()
    for event in events:
        if event["event"] == "began":
            unended[event["fault"], event["agent"]] = event
        elif event["event"] == "ended":
            unended.pop((event["fault"], event["agent"]), None)
    for event in unended.values():
        for neighbour, look in looks(event).items():
            first, second = sorted((index[event["agent"]], index[neighbour]))
            worst[first, second] = min(look, worst.get((first, second), look), key=LOOKS.index)
    return {look: sorted(pair for pair in worst if worst[pair] == look) for look in LOOKS}
