"""Teach a finished classifier new labels without making it forget.

The classifier itself never changes. A lesson adds to its log probabilities a linear function of the evidence that it
saw. The lesson is fitted on the new cases together with the classifier's memory of its old ones, whose targets are the
answers that it gives today. So with nothing to learn, the best lesson is none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.softmax import softmax
from cvi_batch.learning.standardising import Scaling

PRIOR_SPREAD = 3.5  # of a lesson's log odds, before any case is seen
BIAS_SPREAD = 1.0  # the same, for the part that all cases share
MEMORY_SHARE = 0.7  # the most that the memory counts, beside the new cases. More keeps more, and learns less
MOST_CENTRES = 256  # in the memory of one training or lesson
CASES_IN_A_CENTRE = 4  # at the least, on average
LEAST_PROBABILITY = 1e-4  # so that a class which the classifier rules out can still be taught


@dataclass(frozen=True)
class Cases:
    evidence: np.ndarray  # (case, feature)
    logits: np.ndarray  # (case, class): the log probabilities of the classifier, before any lesson

    @classmethod
    def of(cls, evidence: Sequence[np.ndarray], probabilities: Sequence[np.ndarray]) -> Self:
        return cls(np.array(evidence, np.float32), np.log(np.maximum(probabilities, LEAST_PROBABILITY)))

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.evidence[chosen], self.logits[chosen])

    def beside(self, others: Self | None) -> Self:
        if others is None:
            return self
        return type(self)(np.vstack([self.evidence, others.evidence]), np.vstack([self.logits, others.logits]))

    def logits_after(self, lessons: Iterable[Lesson]) -> np.ndarray:
        logits = self.logits
        for lesson in lessons:
            logits = lesson.applied(logits, self.evidence)
        return logits


@dataclass(frozen=True)
class Lesson:
    classes: np.ndarray  # those that it moves probability between. It leaves that of any other as it is
    scaling: Inline[Scaling]
    weights: np.ndarray  # (feature, one of its classes)
    bias: np.ndarray

    def applied(self, logits: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        before = logits[:, self.classes]
        after = before + self.scaling(evidence) @ self.weights + self.bias
        changed = logits.copy()
        changed[:, self.classes] = after - _log_total(after) + _log_total(before)
        return changed


def _log_total(logits: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(logits, axis=1, keepdims=True)


def fit_lesson(
    new: Cases, labels: np.ndarray, shares: np.ndarray, memory: Cases | None, earlier: Sequence[Lesson]
) -> Lesson:
    """Penalised multinomial regression between the classes of the `labels`, on top of the `earlier` lessons.

    `shares` says how much each new case counts. scikit-learn's regression takes neither a starting logit for each case
    nor probabilities as targets.
    """
    from scipy.optimize import minimize

    classes = np.unique(labels)
    cases = new.beside(memory)
    logits = cases.logits_after(earlier)
    start = logits[:, classes]
    targets = softmax(logits)[:, classes]  # so a remembered case counts as far as it is of these classes
    targets *= min(1, MEMORY_SHARE * shares.sum() / len(memory)) if memory else 1
    targets[: len(new)] = (labels[:, None] == classes) * shares[:, None]
    counts = targets.sum(1, keepdims=True)

    scaling = Scaling.of(cases.evidence)
    # With each column multiplied by its prior's spread, one plain penalty serves them all.
    spreads = np.append(np.full(len(scaling.selected), PRIOR_SPREAD / len(scaling.selected) ** 0.5), BIAS_SPREAD)
    x = np.column_stack([scaling(cases.evidence), np.ones(len(cases))]) * spreads

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        p = softmax(start + x @ values.reshape(-1, len(classes)))
        loss = -(targets * np.log(p + 1e-300)).sum() + values @ values / 2
        return loss, (x.T @ (counts * p - targets)).ravel() + values

    best = minimize(loss_and_gradient, np.zeros(len(spreads) * len(classes)), jac=True, method="L-BFGS-B").x
    coefficients = (best.reshape(-1, len(classes)) * spreads[:, None]).astype(np.float32)
    return Lesson(classes, scaling, weights=coefficients[:-1], bias=coefficients[-1])


def remembered(cases: Cases, seed: int) -> Cases | None:
    """The means of like cases with one answer. None is of a single case, so a memory holds no one photo's features."""
    from sklearn.cluster import KMeans

    size = max(len(cases) / MOST_CENTRES, CASES_IN_A_CENTRE)
    z = Scaling.of(cases.evidence)(cases.evidence)
    answers = cases.logits.argmax(1)
    clusters = []
    for answer in np.unique(answers):
        rows = np.flatnonzero(answers == answer)
        count = min(max(int(len(rows) / size), 1), len(np.unique(z[rows], axis=0)))
        assigned = KMeans(count, n_init=1, random_state=seed).fit_predict(z[rows])
        clusters += [cases[rows[assigned == cluster]] for cluster in range(count)]
    clusters = [cluster for cluster in clusters if len(cluster) > 1]
    if not clusters:
        return None
    evidence = np.array([cluster.evidence.mean(0) for cluster in clusters])
    return Cases(evidence, np.array([cluster.logits.mean(0) for cluster in clusters], np.float32))
