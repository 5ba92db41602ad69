"""Fill the HTML templates. Every value is escaped, so a file's name stays text."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cvi_batch.clinical import Reason
from cvi_batch.dates import day_in_words, time_in_words
from cvi_batch.imaging.thumbnail import SIDE
from cvi_batch.report.overlay import COLOURS, WORDS
from cvi_batch.report.words import share_in_figures


def _probabilities(row: Mapping[str, Any]) -> list[tuple[str, float]]:
    """In the model's order, or the five likeliest where there are more."""
    pairs = [(name.removeprefix("p_"), p) for name, p in row.items() if name.startswith("p_") and p is not None]
    return pairs if len(pairs) <= 5 else sorted(pairs, key=lambda pair: -pair[1])[:5]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("cvi_batch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"COLOURS": COLOURS, "WORDS": WORDS, "THUMBNAIL": SIDE}
    templates.filters |= {
        "figure": lambda value, digits=3: "n/a" if value is None else f"{value:.{digits}f}",
        "percent": "{:.0%}".format,
        "share": share_in_figures,
        "count": "{:,}".format,
        "probabilities": _probabilities,
        "day": day_in_words,
        "time": time_in_words,
        "usual_words": lambda reason: Reason(reason).message,
    }
    return templates


def render(page: str, **values: Any) -> str:
    return _templates().get_template(f"{page}.html").render(values)
