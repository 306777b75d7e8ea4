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


def test_a_hub_declines_offers_that_together_would_overdraw_it():
    case = fuzz.draw(7253)
    case.without_faults, case.faults = (
        make_plan(beliefwire.scenario(case.scenario)),
        [
            {"kind": "partition", "agents": ["0", "1"], "at": 13, "duration": 5},
            {"kind": "crash", "agents": ["2", "0"], "at": 12, "duration": 7},
        ],
    )
    assert fuzz.check_run(case, None) >= {"geometric in free time", "ledger"}
