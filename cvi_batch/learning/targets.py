"""Classes that have parts: combinations of labels ("a+b"), and paths in a hierarchy ("a/b/c").

Methods see each as one plain class. Probabilities of the parts are sums over the classes that have them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

NONE = "none"
FEW_LABELS = 6  # which have 64 combinations


def combination(labels: Iterable[str]) -> str:
    return "+".join(sorted(labels)) or NONE


def all_classes(seen: Iterable[str], labels: Sequence[str]) -> tuple[str, ...]:
    """With a few labels, a combination that training lacked can still be predicted."""
    classes = set(seen)
    if 0 < len(labels) <= FEW_LABELS:
        for size in range(len(labels) + 1):
            classes.update(combination(chosen) for chosen in combinations(labels, size))
    return tuple(sorted(classes))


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
        """The probability of each of `names`, from those of the classes."""
        return p @ self.parts if self.labels else p

    def decide(self, p: np.ndarray) -> np.ndarray:
        """The likeliest class, or the combination of the labels that are each more likely than not."""
        if not self.labels:
            return p.argmax(-1)
        support = self.reported(p) - 0.5  # a label below a half counts against every class that has it
        return (support @ self.parts.T).argmax(-1)


def levels(classes: Sequence[str]) -> list[np.ndarray]:
    """For each level above the leaves, (class, node): whether the class lies under that node."""
    tables = []
    for depth in range(1, max(name.count("/") for name in classes) + 1):
        nodes = np.array(["/".join(name.split("/")[:depth]) for name in classes])
        tables.append(nodes[:, None] == np.unique(nodes))
    return tables
