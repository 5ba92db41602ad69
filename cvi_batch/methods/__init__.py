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


def make_method(name: str, settings: Mapping[str, Any] | None = None) -> Method:
    kind = method_class(name)
    for key in settings or {}:
        if key not in kind.model_fields:
            raise unknown(f"{name} setting", key, kind.model_fields)
    try:
        return kind.model_validate(settings or {})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise InputError(f"Bad {name} setting. {'; '.join(problems)}") from None
