from collections import Counter

import fuzz
import pytest

import beliefwire
from beliefwire.coordinator.plan.building import make_plan


def checked(seeds, engine=None):
    counts = Counter()
    for seed in seeds:
        counts.update(fuzz.check(seed, engine))
    return counts


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_evidence_is_conserved_and_outages_in_rounds_are_the_recursion(first):
    counts = checked(range(first, first + 100))
    assert min(counts[name] for name in ("ledger", "ledger with losses", "recursion", "exact never forgets")) >= 3


@pytest.mark.parametrize("engine", ["processes"])
def test_the_same_holds_on_real_processes(engine):
    quick = [seed for seed in range(1000, 1040) if fuzz.draw(seed).patience_s == 0.1][:8]
    assert checked(quick, engine)["ledger"]


@pytest.mark.parametrize(
    ("seed", "outages"),
    [
        (7253, [("partition", "01", 13, 5), ("crash", "20", 12, 7)]),
        (
            12268,
            [("crash", "2", "61.41ms", 3), ("crash", "3", "66.32ms", "8.976ms"), ("crash", "25", "91.46ms", "103ms")],
        ),
    ],
    ids=["by its neighbours' offers", "by its own"],
)
def test_a_free_running_agent_is_not_overdrawn(seed, outages):
    case = fuzz.draw(seed)
    case.without_faults = make_plan(beliefwire.scenario(case.scenario))
    case.faults = [
        {"kind": kind, "agents": list(names), "at": at, "duration": length} for kind, names, at, length in outages
    ]
    assert fuzz.check_run(case, None) >= {"geometric in free time", "ledger"}
