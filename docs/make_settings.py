"""Write docs/settings.md from the code. Run `make docs`."""

import ast
import inspect
import json
import typing
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

from cvi_batch.limits import Limits
from cvi_batch.methods import METHODS, method_class
from cvi_batch.methods.base import Method

INTRODUCTION = """# Settings

<!-- Made from the code by `make docs`. -->

Give a setting with `--set key=value`, in a job file's `settings` table, or as `settings=` in Python. Write a list as
`--set scales=15,25`. Settings marked *extract* shape the stored features, so changing one needs a new store. The others
are kept in the store as defaults, and `train`, `evaluate` and `compare` can override them.

The `thresholds` are the clinical rules, as one object that every model file holds. Setting one leaves the others as
they are. Those that reject a photo before it is described act on a store when it is extracted.
"""


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for inner in typing.get_args(annotation) for choice in choices(inner)]


def table(kind, names):
    yield "| Setting | Default | Meaning |\n| --- | --- | --- |"
    for name in names:
        field = kind.model_fields[name]
        stage = " *extract*" if name in (*kind.describing, *Method.model_fields) else ""
        among = [f"`{choice}`" for choice in choices(field.annotation)]
        values = f" Values: {', '.join(among)}." if among else ""
        if name == "thresholds":
            yield from thresholds(field.default)
        else:
            yield f"| `{name}`{stage} | `{json.dumps(field.default)}` | {field.description}{values} |"


def thresholds(defaults):
    for name, field in type(defaults).model_fields.items():
        yield f"| `thresholds.{name}` | `{json.dumps(getattr(defaults, name))}` | {field.description} |"


def limits():
    body = ast.parse(inspect.getsource(Limits)).body[0].body
    meanings = {a.target.id: b.value.value for a, b in pairwise(body) if isinstance(a, ast.AnnAssign)}
    yield "Give one with `--limit key=value`, or in a job file's `limits` table."
    yield "A photo past one of the first four is not graded.\n"
    yield "| Limit | Default | Meaning |\n| --- | ---: | --- |"
    yield from (f"| `{field.name}` | {field.default:,.0f} | {meanings[field.name]} |" for field in fields(Limits))


def page():
    lines = [INTRODUCTION, "## Every method\n", *table(Method, Method.model_fields)]
    for name in METHODS:
        kind = method_class(name)
        own = [key for key in kind.model_fields if key not in Method.model_fields]
        if kind.model_fields["thresholds"].default != Method.model_fields["thresholds"].default:
            own.append("thresholds")
        lines += [f"\n## `{name}`\n", *table(kind, own)]
    return "\n".join([*lines, "\n## Limits\n", *limits(), ""])


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
