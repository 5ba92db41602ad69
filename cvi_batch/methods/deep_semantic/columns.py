"""What each stored value means: the columns of a patch, and the facts about its photo."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np

from cvi_batch.features.backbone import WIDTH
from cvi_batch.methods.deep_semantic import relative_colour
from cvi_batch.methods.description import Description, Layout

HAND_MADE = (*relative_colour.NAMES, "position_y")
TOKENS = slice(-len(HAND_MADE))  # of a patch's inputs
# After a patch's inputs come these. They choose the patches that count, and no classifier sees them.
LEG_SHARE, LEG_SKIN = "leg_share", "leg_skin"
LOOK = "look"  # 0 for the patches of the first look, and 1 for those of the second, which follow them


@cache
def feature_names(blocks: tuple[int, ...], surfaces: bool, second_look: bool) -> tuple[str, ...]:
    names = [f"block{block}_{k}" for block in blocks for k in range(WIDTH)]
    names += [*HAND_MADE, LEG_SHARE]
    if surfaces:
        names.append(LEG_SKIN)
    if second_look:
        names.append(LOOK)
    return tuple(names)


def fact_names(surfaces: bool) -> tuple[str, ...]:
    always = "leg_likeness", "bandaged", "skin_angle"
    return (*always, "inked", "covered", "other_skin") if surfaces else always


@dataclass(frozen=True)
class Patches:
    """One scale of one look at a photo."""

    inputs: np.ndarray  # (patch, feature): the tokens, then the hand-made features
    leg_share: np.ndarray  # how much of each patch lies in the leg's mask
    leg_skin: np.ndarray  # from 0 to 1: how far each counts as evidence

    @classmethod
    def from_features(cls, features: np.ndarray, names: tuple[str, ...]) -> Self:
        inputs = names.index(LEG_SHARE)
        features = converted(features, cv2.CV_32F)
        others = dict(zip(names[inputs:], features[:, inputs:].T, strict=True))
        leg_skin = others.get(LEG_SKIN, np.ones(len(features), np.float32))
        return cls(features[:, :inputs], others[LEG_SHARE], leg_skin)

    def to_features(self, names: tuple[str, ...], look: int) -> np.ndarray:
        others = {LEG_SHARE: self.leg_share, LEG_SKIN: self.leg_skin, LOOK: np.full(len(self.inputs), look)}
        wanted = [others[name] for name in names[self.inputs.shape[1] :]]
        return np.hstack([self.inputs, np.transpose(wanted)], dtype=np.float32)

    @property
    def tokens(self) -> np.ndarray:
        return self.inputs[:, TOKENS]

    def centred(self, share: float) -> np.ndarray:
        """The inputs, less a share of the leg's mean token. What all its skin has in common is age, light or camera."""
        inputs = self.inputs.copy()
        if share:
            weights = self.leg_skin + 1e-3
            inputs[:, TOKENS] -= share * (weights @ inputs[:, TOKENS]) / weights.sum()
        return inputs

    def spread(self) -> np.ndarray:
        """The standard deviation of each input over the leg's skin."""
        weights = self.leg_skin + 1e-3
        weights /= weights.sum()
        return np.sqrt(weights @ (self.inputs - weights @ self.inputs) ** 2)

    def hand_made(self, name: str) -> np.ndarray:
        return self.inputs[:, HAND_MADE.index(name) - len(HAND_MADE)]


def converted(table: np.ndarray, depth: int) -> np.ndarray:
    """To or from half floats, as `astype` would, and over ten times as fast."""
    return cv2.multiply(table, 1, dtype=depth).reshape(table.shape)  # OpenCV forgets an empty shape


type Look = dict[int, Patches]  # by scale


def finest(look: Look) -> Patches:
    return look[min(look)]


def looks(description: Description, layout: Layout) -> list[Look]:
    """A description's patches, look by look."""
    by_look: dict[int, Look] = {}
    for scale, features, kept in zip(layout.scales, description.features, description.kept, strict=True):
        for number, rows in enumerate(_split_by_look(features[: kept.sum()], layout)):
            by_look.setdefault(number, {})[scale] = Patches.from_features(rows, layout.features)
    return [look for look in by_look.values() if len(look) == len(layout.scales)]


def _split_by_look(rows: np.ndarray, layout: Layout) -> list[np.ndarray]:
    if layout.features[-1] != LOOK:
        return [rows]
    in_first_look = np.count_nonzero(rows[:, -1] == 0)
    return [part for part in np.split(rows, [in_first_look]) if len(part)]


@dataclass(frozen=True)
class Facts:
    """About the whole photo. They decide on review and rejection, and never on the grade."""

    leg_likeness: float = 1  # how near it comes to the training legs, as a cosine
    bandaged: float = 0  # the share of the leg under a dressing
    skin_angle: float = 45  # the skin's individual typology angle
    inked: float = 0  # the share of the leg that is tattooed
    covered: float = 0  # the share of the legs under clothing
    other_skin: float = 0  # the share of the skin in view that is a hand, arm or face
    bare: float = 1  # the share of the patches that counts as leg skin. The patches say it, so it is not stored
    discounted_ulcer: float = 0  # the ulcer evidence where the leg seems inked or dressed. Only a fitted model can say

    @classmethod
    def of(cls, description: Description, layout: Layout, first_look: Look) -> Self:
        stored = dict(zip(layout.facts, description.facts.tolist(), strict=True))
        return cls(**stored, bare=float(finest(first_look).leg_skin.mean()))

    def to_array(self, names: tuple[str, ...]) -> np.ndarray:
        values = asdict(self)
        return np.array([values[name] for name in names], np.float32)


def surest(share: np.ndarray) -> np.ndarray:
    """The patches that are mostly leg, or failing those, the ones that are most so."""
    return share >= min(0.6, share.max())
