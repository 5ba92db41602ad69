"""An evaluation's curves, as SVG."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from cvi_batch.evaluation.metrics import reliability

PALETTE = ("#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MOST_NAMED = 12


def charts(
    truth: np.ndarray,
    called: np.ndarray,
    p: np.ndarray,
    names: Sequence[str],
    confidence: np.ndarray,
    right: np.ndarray,
    flagged: np.ndarray,
) -> dict[str, str]:
    """`truth`, `called` and `p` are (test, name). The others have one value for each test that was graded."""
    from sklearn.metrics import roc_curve

    drawn: dict[str, str] = {}
    shown = [k for k in range(len(names)) if 0 < truth[:, k].sum() < len(truth)]
    with _axes(drawn, "ROC curves", "1 - specificity", "Sensitivity") as axes:
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        lines = [axes.plot(*roc_curve(truth[:, k], p[:, k])[:2], DASHES[k % 4], color=PALETTE[k % 7])[0] for k in shown]
        if len(shown) <= MOST_NAMED:
            axes.legend(lines, [names[k][:30] for k in shown], loc="lower right", frameon=False)
    with _axes(drawn, "Precision against recall", "Recall", "Precision") as axes:
        points = []
        for k in shown:
            hits = (truth[:, k] & called[:, k]).sum()
            place = hits / truth[:, k].sum(), hits / max(called[:, k].sum(), 1)
            points += axes.plot(*place, "os^vDP"[k % 6], color=PALETTE[k % 7], clip_on=False)
            if len(shown) > MOST_NAMED:
                axes.annotate(names[k][:20], place, (4, 4), textcoords="offset points", fontsize=6)
        if len(shown) <= MOST_NAMED:
            axes.legend(points, [names[k][:30] for k in shown], loc="lower left", frameon=False)
    with _axes(drawn, "Calibration", "Stated probability", "Share that were right") as axes:
        stated, actual, counts = reliability(confidence, right).T
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        axes.plot(stated, actual, color=PALETTE[0], linewidth=1)
        axes.scatter(stated, actual, 10 + 200 * counts / max(counts.sum(), 1), PALETTE[0], clip_on=False)
    with _axes(
        drawn, "Accuracy against review", "Share sent to review, least sure first", "Accuracy of the rest"
    ) as axes:
        kept = np.arange(1, len(right) + 1)
        accuracy = np.cumsum(right[np.argsort(-confidence, kind="stable")]) / kept
        axes.plot(1 - kept / max(len(right), 1), accuracy, color=PALETTE[0])
        if not flagged.all():
            axes.plot(flagged.mean(), right[~flagged].mean(), "D", color=PALETTE[2], label="The method's own rules")
            axes.legend(loc="lower right", frameon=False)
        axes.set_ylim(max(accuracy.min(initial=1) - 0.1, 0), 1.01)
    return drawn


@contextmanager
def _axes(drawn: dict[str, str], title: str, x: str, y: str) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(
        {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    ):
        figure = Figure((4.6, 3.7))
        axes = figure.add_axes((0.14, 0.14, 0.82, 0.77), title=title, xlabel=x, ylabel=y, xlim=(0, 1), ylim=(0, 1.01))
        axes.spines[["top", "right"]].set_visible(False)
        yield axes
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    drawn[title] = b64encode(svg.getvalue()).decode()
