"""Theorem 4 of Uribe, Olshevsky and Nedić, beside the belief that is really outside its ball."""

from pathlib import Path
from typing import Any

import pandas as pd

from beliefwire.analysis.plots.curves import draw_ball
from beliefwire.analysis.plots.style import new_figure, save
from beliefwire.analysis.theory.concentration import mass_outside
from beliefwire.analysis.theory.predictions import predict
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.experiments.sweeps import Setting, Sweep, combinations
from beliefwire.protocol.errors import InputError


def settings(changes: dict[str, Any]) -> list[Setting]:
    changes = {key: value for key, value in changes.items() if not key.startswith(("model.", "observations."))}
    found = combinations("concentration", {"graph.kind": ["cycle", "star"]}, {"replicates": 50, **changes})
    if not predict(make_plan(found[0].scenario)).get("concentration"):
        raise InputError("Theorem 4 needs a connected graph.")
    return [setting._replace(keeps_beliefs=True) for setting in found]


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    figure, axes = new_figure(1, len(sweep.settings), (4.8 * len(sweep.settings), 3.7), sharey=True, squeeze=False)
    beliefs, rows, curves = sweep.table("beliefs"), [], []
    for setting, ax in zip(sweep.settings, axes[0], strict=True):
        kind, bound = setting.labels["graph.kind"], predict(make_plan(setting.scenario))["concentration"]
        curve = mass_outside(beliefs[beliefs["graph.kind"] == kind], bound)
        ax.set_title(kind, fontsize="medium")
        draw_ball(ax, curve, bound)
        curves.append(curve.assign(graph=kind))
        enough = curve["round"][curve["mean"] < setting.scenario.theory.sigma].min()
        ball = "[{:.4f}, {:.4f}]".format(*bound["ball"])
        rows.append(
            {
                "graph": kind,
                "ball": ball,
                "K": str(bound["covering_numbers"]),
                "C": bound["C"],
                "N": float(bound["N"]),
                "rounds that suffice": enough,
            }
        )
    save(figure, pd.concat(curves), folder / "theorem-4")
    return pd.DataFrame(rows)
