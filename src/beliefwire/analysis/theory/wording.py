"""Predictions in plain words, for `inspect` and the report."""

from typing import Any

from beliefwire.coordinator.recording.verdict import number
from beliefwire.protocol.errors import some


def predictions_in_words(predictions: dict[str, Any]) -> dict[str, str]:
    words = {}
    if "theta_star" in predictions:
        least = f", where F* = {number(abs(predictions['f_star']))}" if predictions.get("f_star") is not None else ""
        words["theta*"] = number(predictions["theta_star"]) + least
    if (gap := predictions.get("spectral_gap")) is not None:
        words["spectral gap"] = f"{gap:.3g}" + (
            f" (differences fade over about {1 / gap:,.0f} rounds)" if gap > 1e-12 else ""
        )
    if shares := predictions.get("perron_weights"):
        most = sorted(shares, key=shares.get, reverse=True)
        even = shares[most[0]] - shares[most[-1]] < 1e-9
        words["Perron weights"] = (
            "all equal" if even else "highest: " + some((f"{name} ({shares[name]:.3g})" for name in most), 3)
        )
    if learning := predictions.get("learning"):
        words["learning rate"] = (
            f"{learning['rate']:.3g} nats a round against the nearest rival; "
            f"{learning['agents_who_cannot_tell_alone']:,} agent(s) would not get there alone"
            if learning["distinguishable"]
            else "0: the network cannot tell the best hypotheses apart"
        )
    if adaptive := predictions.get("adaptive"):
        words["steady state"] = f"{adaptive['share_on_own_side']:.1%} of the agents are expected on their own side"
        for name, values in list(adaptive.get("communities", {}).items())[:8]:
            sd = f", sd {values['variance_mu'] ** 0.5:.3g}" if "variance_mu" in values else ""
            words[f"log-ratio in {name}"] = (
                f"mean {values['mean_mu']:.3g}{sd} (before fusion: {values['mean_psi']:.3g})"
            )
        matrix, blocks = adaptive["delta0_matrix"], adaptive["delta0_block_model"]
        words["delta0"] = "none found that serves every agent" if matrix is None else f"{matrix:.4g} for this graph"
        words["delta0"] += "" if blocks is None else f"; {blocks:.4g} for the block model"
    if bound := predictions.get("concentration"):
        ball = "[{:.4g}, {:.4g}]".format(*bound["ball"])
        words["Theorem 4"] = (
            f"ball {ball}, covering numbers {bound['covering_numbers']}, C = {bound['C']:.4g}, N = {bound['N']:.2g}"
        )
    return words
