"""The one serialiser: a fitted thing <-> named arrays, so that a model file needs no pickle.

A fitted thing is a dataclass. Each field is an array, a number, a tuple of numbers, another fitted thing, or a dict
or a union of those. An array's name is its path, such as `severity/svm/weights`. So **renaming a field changes the
format of model files**.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

type Arrays = dict[str, np.ndarray]
# For a field that adds nothing to the path, so that its arrays stand beside those of its owner.
type Inline[T] = T


def to_arrays(fitted: Any) -> Arrays:
    return _written(fitted, path=())


def from_arrays(kind: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The fitted thing of this type. Raises `ValueError` unless the arrays are exactly those of one."""
    with suppress(KeyError, ValueError):
        fitted = _read(kind, _as_tree(arrays))
        if to_arrays(fitted).keys() == arrays.keys():
            return fitted
    raise ValueError("its arrays are not those that its method fits")


def returned_by(fit: Callable[..., Any]) -> Any:
    """The type that a `fit` says that it gives."""
    return get_type_hints(fit)["return"]


def _is_inline(kind: Any) -> bool:
    return get_origin(kind) is Inline


def _written(value: Any, path: tuple[str, ...]) -> Arrays:
    arrays: Arrays = {}
    if is_dataclass(value):
        for name, kind in get_type_hints(type(value)).items():
            arrays |= _written(getattr(value, name), path if _is_inline(kind) else (*path, name))
    elif isinstance(value, dict):
        for key, inner in value.items():
            arrays |= _written(inner, (*path, str(key)))
    elif value is not None:
        arrays["/".join(path)] = np.asarray(value)
    return arrays


def _as_tree(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """{"a/b": x} as {"a": {"b": x}}."""
    tree: dict[str, Any] = {}
    for name in sorted(arrays):
        *parents, leaf = name.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = arrays[name]
    return tree


def _read(kind: Any, saved: Any) -> Any:
    """Raises `KeyError` or `ValueError` if what was saved is not of this type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _first_that_fits(arguments, saved)
    if origin is dict:
        key_kind, value_kind = arguments
        return {key_kind(key): _read(value_kind, value) for key, value in saved.items()}
    if origin is tuple:
        return tuple(saved.tolist())
    if is_dataclass(kind):
        return _read_dataclass(kind, saved)
    if kind is NoneType:
        return None
    return saved if kind is np.ndarray else kind(saved)


def _first_that_fits(kinds: tuple[Any, ...], saved: Any) -> Any:
    for kind in kinds[:-1]:
        with suppress(KeyError, ValueError):
            return _read(kind, saved)
    return _read(kinds[-1], saved)


def _read_dataclass(owner: Any, saved: dict[str, Any]) -> Any:
    fields = get_type_hints(owner)
    named = {name for name, kind in fields.items() if not _is_inline(kind)}
    unclaimed = {name: value for name, value in saved.items() if name not in named}
    values = {}
    for name, kind in fields.items():
        if _is_inline(kind):
            values[name] = _read(get_args(kind)[0], unclaimed)
        elif name not in saved and NoneType in get_args(kind):
            values[name] = None
        else:
            values[name] = _read(kind, saved[name])
    return owner(**values)
