"""The mean evidence of one observation, with how well that mean is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import ROUNDING, Array, Indices, Mask

STANDARD_ERRORS = 4.5  # Between equal means, 16 batches show a lead this large once in 5,000 times.


class Expectation(NamedTuple):
    """`batches` has the axes (separate estimates, agents, coordinates). A closed form or a finite sum is one batch.

    Anything that is linear in the mean can be worked out for each batch, and their scatter is then its error.
    """

    batches: Array
    draws: int = 0  # for each agent, if the batches are sampled

    @property
    def mean(self) -> Array:
        return self.batches.mean(axis=0)

    def map(self, linear: Callable[[Array], Array]) -> "Expectation":
        return self._replace(batches=np.stack([linear(batch) for batch in self.batches]))

    def lead(self, reference: Indices) -> tuple[Array, Array]:
        """Each agent's mean log-ratio of its reference to every hypothesis, and the standard error of that.

        A lead that rounding, or the error of quadrature, could explain is 0.
        """
        own = np.take_along_axis(self.batches, reference[None, :, None], axis=-1)
        with np.errstate(invalid="ignore"):
            leads = np.where(own == self.batches, 0.0, own - self.batches)
            lead, error = leads.mean(axis=0), np.nan_to_num(leads.std(axis=0)) / np.sqrt(max(1, len(leads) - 1))
        rounding = ROUNDING * (1 + np.abs(np.nan_to_num(own[0], neginf=0.0)))
        error[error <= rounding] = 0.0
        lead[np.abs(lead) <= rounding + (0.0 if self.draws else STANDARD_ERRORS * error)] = 0.0
        return lead, error * bool(self.draws)

    def may_beat(self, reference: Indices) -> Mask:
        """The hypotheses that each agent's reference leads, or may lead for all that the sample shows."""
        lead, error = self.lead(reference)
        return lead + STANDARD_ERRORS * error > 0

    def contenders(self) -> Mask:
        """The hypotheses of least divergence: several if they tie, or if the sample cannot settle between them."""
        lead, error = self.lead(self.mean.argmax(axis=-1))
        return lead <= STANDARD_ERRORS * error
