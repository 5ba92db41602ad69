"""The table of methods."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from cvi_batch.errors import InputError, unknown
from cvi_batch.methods.base import Method

# Imported on demand: a scoring worker should load one method's libraries, not those of all.
METHODS = {
    "deep-semantic": "deep_semantic.DeepSemantic",
    "semantic": "semantic.Semantic",
    "lrpm": "lrpm.Lrpm",
    "fisher": "fisher.Fisher",
    "subspace": "subspace.Subspace",
    "symbolic": "symbolic.Symbolic",
}
DEFAULT_METHOD = "deep-semantic"


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    module, attribute = METHODS[name].split(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def make_method(name: str, *layers: Mapping[str, Any] | None) -> Method:
    """A method with its defaults, then each layer of settings over the last. One threshold leaves the others alone."""
    kind = method_class(name)
    default_thresholds = kind.model_fields["thresholds"].default.model_dump()
    thresholds = dict(default_thresholds)
    settings: dict[str, Any] = {}
    for layer in layers:
        for key, value in (layer or {}).items():
            if key.startswith("thresholds."):
                thresholds[key.removeprefix("thresholds.")] = value
            elif key == "thresholds" and isinstance(value, Mapping):
                thresholds |= value
            elif key in kind.model_fields:
                settings[key] = value
            else:
                raise unknown(f"{name} setting", key, kind.model_fields)
    if misspelt := sorted(thresholds.keys() - default_thresholds.keys()):
        raise unknown(f"{name} threshold", misspelt[0], default_thresholds)
    try:
        return kind.model_validate({"thresholds": thresholds} | settings)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise InputError(f"Bad {name} setting. {'; '.join(problems)}") from None
