"""Fill the HTML templates. Every value is escaped, so a file's name stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("cvi_batch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = lambda value, digits=3: "n/a" if value is None else f"{value:.{digits}f}"
    return templates


def render(page: str, **values: Any) -> str:
    return _templates().get_template(f"{page}.html").render(values)
