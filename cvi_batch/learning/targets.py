"""Classes that have parts: combinations of labels ("a+b"), and paths in a hierarchy ("a/b/c").

Methods see each as one plain class. Probabilities of the parts are sums over the classes that have them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

NONE = "none"


def combination(labels: Iterable[str]) -> str:
    return "+".join(sorted(labels)) or NONE


def all_classes(seen: Iterable[str], labels: Sequence[str]) -> tuple[str, ...]:
    """With a few labels, a combination that training lacked can still be predicted."""
    choices = product(*(([], [label]) for label in labels)) if 0 < len(labels) <= 6 else ()
    return tuple(sorted({*seen, *(combination(name for part in choice for name in part) for choice in choices)}))


@dataclass(frozen=True)
class Targets:
    classes: tuple[str, ...]
    labels: tuple[str, ...] = ()  # if the classes are combinations of them

    @property
    def names(self) -> tuple[str, ...]:
        """What probabilities are reported for."""
        return self.labels or self.classes

    @cached_property
    def parts(self) -> np.ndarray:
        """(class, name): whether the class has that name."""
        if not self.labels:
            return np.eye(len(self.classes), dtype=bool)
        return np.array([[label in name.split("+") for label in self.labels] for name in self.classes])

    def reported(self, p: np.ndarray) -> np.ndarray:
        return p @ self.parts if self.labels else p

    def decide(self, p: np.ndarray) -> np.ndarray:
        """The likeliest class, or the combination of the labels that are each more likely than not."""
        return ((self.reported(p) - 0.5) @ self.parts.T if self.labels else p).argmax(-1)


def levels(classes: Sequence[str]) -> list[np.ndarray]:
    """For each level above the leaves, (class, node): whether the class lies under that node."""
    tables = []
    for depth in range(1, max(name.count("/") for name in classes) + 1):
        nodes = np.array(["/".join(name.split("/")[:depth]) for name in classes])
        tables.append(nodes[:, None] == np.unique(nodes))
    return tables
