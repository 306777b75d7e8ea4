"""Which hypotheses the agents end up favouring. They are counted, since an average of hypotheses is none of them."""

import numpy as np

from beliefwire.coordinator.judging.phrases import in_full
from beliefwire.coordinator.judging.reading import Summary
from beliefwire.coordinator.recording.metrics import Stretch


def favoured(last: Stretch) -> Summary:
    """Each hypothesis's share of the honest agents in the last round, and the target if all have the same."""
    belief, cases = last.plan.belief, slice(-len(last.cohort), None)
    votes, targets = last.votes[cases].mean(axis=0), last.of_present(last.target)[-1]
    chosen = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]
    labels = map(in_full, belief.shown(np.array(last.plan.model.hypotheses)[chosen]).tolist())
    return {
        "favoured": dict(zip(labels, votes[chosen] / last.present.sum(), strict=True)),
        "best_hypothesis": in_full(belief.shown(targets).tolist()[0]) if (targets == targets[0]).all() else None,
    }
