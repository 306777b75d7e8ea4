"""What is looked into for every replicate, since it may cast doubt on the figures."""

from collections.abc import Callable
from typing import Any

from beliefwire.agent.beliefs import Finite
from beliefwire.coordinator.judging.evidence import account_for_evidence
from beliefwire.coordinator.judging.grid import examine_grid
from beliefwire.coordinator.judging.modes import examine_expansions
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.recording.recovery import account_for_faults, longest, may_recover, recoveries


def findings(recorder: Recorder, outcome: Outcome, outcome_of: Callable[[int], Outcome]) -> list[dict[str, Any]]:
    """Some keys of the summary, for each replicate of a cohort. `outcome` is the first one's.

    Neighbouring replicates with the same findings share one dictionary.
    """
    plan, size, last = recorder.plan, len(recorder.cohort), recorder.metrics.latest
    curves = recorder.curves("round", "time_s", "disagreement")
    lacking = recorder.final["without_estimate"].tolist() if recorder.final else [0] * size
    is_measured, differ = last is not None and outcome.living.any(), may_recover(plan)
    misbehaved, has_grid = recorder.history.anyone_misbehaved, isinstance(plan.belief, Finite) and plan.belief.is_grid
    has_account = is_measured and account_for_evidence(plan, outcome, misbehaved) is not None
    is_expanded = is_measured and plan.belief.is_expanded and not plan.belief.motion
    found: list[dict[str, Any]] = []
    for place in range(size):
        if place and not (differ or has_account or has_grid or is_expanded) and lacking[place] == lacking[place - 1]:
            found.append(found[-1])
            continue
        if differ or not place:
            own_curves = {key: values[:, place] for key, values in curves.items()}
            faults = account_for_faults(plan, recorder.events, recorder.history, own_curves)
            recovery = longest(recoveries(faults))
        found.append({"metrics": {"without_estimate": lacking[place]}, "faults": faults, "recovery": recovery})
        if has_account:
            found[-1]["evidence"] = account_for_evidence(plan, outcome_of(place) if place else outcome, misbehaved)
        if is_measured and has_grid and (check := _check_grid(recorder, place - size)):
            found[-1]["grid_check"] = check
        if is_expanded:
            found[-1]["expansions"] = examine_expansions(
                recorder.metrics, outcome_of(place) if place else outcome, place, misbehaved
            )
    return found


def _check_grid(recorder: Recorder, case: int) -> dict[str, Any]:
    plan, last, central = recorder.plan, recorder.metrics.latest, recorder.metrics.centralised
    assert last and isinstance(plan.belief, Finite)
    if not (counted := last.counted[case]).any():
        return {}
    pooled = recorder.metrics.by_piece[case] if central else last.x[case, counted].mean(axis=0, keepdims=True)
    is_drawn = plan.source and plan.source.is_drawn and not any(fault.biases for fault in plan.faults)
    target = last.best and last.best.theta[-1]
    return examine_grid(plan.belief, last.sd[case, counted], target, None if is_drawn else pooled)
