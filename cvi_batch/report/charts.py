"""An evaluation's curves, as SVG."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

PALETTE = ("#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
DASHES, MARKERS = ("-", "--", ":", "-."), "os^vDP"
MOST_NAMED = 12  # in a legend
# A class's name stays text, whatever it holds, and the same figures give the same bytes.
STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}


class Chart(NamedTuple):
    title: str
    svg: str  # in base64


def roc_curves(truth: np.ndarray, p: np.ndarray, names: Sequence[str]) -> Chart:
    """`truth` and `p` are (test, name)."""
    from sklearn.metrics import roc_curve

    with _plot("ROC curves", "1 - specificity", "Sensitivity") as plot:
        plot.diagonal()
        lines = {}
        for k in _testable(truth):
            false_alarms, hits, _ = roc_curve(truth[:, k], p[:, k])
            (lines[k],) = plot.axes.plot(false_alarms, hits, _cycled(DASHES, k), color=_cycled(PALETTE, k))
        plot.legend(lines, names, "lower right")
        return plot.chart()


def precision_against_recall(truth: np.ndarray, called: np.ndarray, names: Sequence[str]) -> Chart:
    """`truth` and `called` are (test, name)."""
    with _plot("Precision against recall", "Recall", "Precision") as plot:
        shown = _testable(truth)
        points = {}
        for k in shown:
            hits = (truth[:, k] & called[:, k]).sum()
            place = hits / truth[:, k].sum(), hits / max(called[:, k].sum(), 1)
            (points[k],) = plot.axes.plot(*place, _cycled(MARKERS, k), color=_cycled(PALETTE, k), clip_on=False)
            if len(shown) > MOST_NAMED:
                plot.axes.annotate(names[k][:20], place, (4, 4), textcoords="offset points", fontsize=6)
        plot.legend(points, names, "lower left")
        return plot.chart()


def calibration(stated: np.ndarray, actual: np.ndarray, tests: np.ndarray) -> Chart:
    """Each has a value for each bin of confidence."""
    with _plot("Calibration", "Stated probability", "Share that were right") as plot:
        plot.diagonal()
        plot.axes.plot(stated, actual, color=PALETTE[0], linewidth=1)
        plot.axes.scatter(stated, actual, 10 + 200 * tests / max(tests.sum(), 1), PALETTE[0], clip_on=False)
        return plot.chart()


def accuracy_against_review(confidence: np.ndarray, right: np.ndarray, flagged: np.ndarray) -> Chart:
    """Each has a value for each test that was graded."""
    with _plot("Accuracy against review", "Share sent to review, least sure first", "Accuracy of the rest") as plot:
        kept = np.arange(1, len(right) + 1)
        accuracy = np.cumsum(right[np.argsort(-confidence, kind="stable")]) / kept
        plot.axes.plot(1 - kept / max(len(right), 1), accuracy, color=PALETTE[0])
        if not flagged.all():
            own_rules = flagged.mean(), right[~flagged].mean()
            plot.axes.plot(*own_rules, "D", color=PALETTE[2], label="The method's own rules")
            plot.axes.legend(loc="lower right", frameon=False)
        plot.axes.set_ylim(max(accuracy.min(initial=1) - 0.1, 0), 1.01)
        return plot.chart()


def _testable(truth: np.ndarray) -> list[int]:
    """The names that some tests have, and others do not."""
    return np.flatnonzero(truth.any(0) & ~truth.all(0)).tolist()


def _cycled(styles: Sequence[str], number: int) -> str:
    return styles[number % len(styles)]


class _Plot:
    def __init__(self, title: str, x: str, y: str) -> None:
        from matplotlib.figure import Figure

        self.title = title
        self.figure = Figure((4.6, 3.7))
        self.axes = self.figure.add_axes((0.14, 0.14, 0.82, 0.77), title=title, xlabel=x, ylabel=y)
        self.axes.set(xlim=(0, 1), ylim=(0, 1.01))
        self.axes.spines[["top", "right"]].set_visible(False)

    def diagonal(self) -> None:
        self.axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)

    def legend(self, drawn: dict[int, Any], names: Sequence[str], corner: Any) -> None:
        if len(drawn) <= MOST_NAMED:
            self.axes.legend(list(drawn.values()), [names[k][:30] for k in drawn], loc=corner, frameon=False)

    def chart(self) -> Chart:
        svg = io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return Chart(self.title, b64encode(svg.getvalue()).decode())


@contextmanager
def _plot(title: str, x: str, y: str) -> Iterator[_Plot]:
    from matplotlib import rc_context

    with rc_context(STYLE):
        yield _Plot(title, x, y)
