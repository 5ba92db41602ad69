"""What each stored column of a patch means. Everything else reads them from here, by name."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from cvi_batch.features.backbone import WIDTH
from cvi_batch.methods.base import Description, Layout
from cvi_batch.methods.deep_semantic import relative_colour

HAND_MADE = (*relative_colour.NAMES, "position_y")
TOKENS = slice(-len(HAND_MADE))  # of a patch's inputs
# These choose the patches that count, and decide on review. No classifier sees them.
CONDITIONS = ("leg_share", "leg_likeness", "bandaged", "skin_angle")
SURFACE_CONDITIONS = ("leg_skin", "inked", "covered", "other_skin")
LOOK = "look"  # 0 for the patches of the first look, and 1 for those of the second, which follow them


@cache
def names(blocks: tuple[int, ...], surfaces: bool, second_look: bool) -> tuple[str, ...]:
    tokens = (f"block{block}_{k}" for block in blocks for k in range(WIDTH))
    return *tokens, *HAND_MADE, *CONDITIONS, *(SURFACE_CONDITIONS if surfaces else ()), *([LOOK] if second_look else ())


@dataclass(frozen=True)
class Facts:
    """About the whole photo. In a store, every patch repeats them."""

    leg_likeness: float = 1  # how near it comes to the training legs, as a cosine
    bandaged: float = 0  # the share of the leg under a dressing
    skin_angle: float = 45  # the skin's individual typology angle
    inked: float = 0  # the share of the leg that is tattooed
    covered: float = 0  # the share of the legs under clothing
    other_skin: float = 0  # the share of the skin in view that is a hand, arm or face
    bare: float = 1  # the share of the patches that counts as leg skin. It is not stored


@dataclass(frozen=True)
class Patches:
    """One scale of one look at a photo."""

    inputs: np.ndarray  # (patch, feature): the tokens, then the hand-made features
    leg_share: np.ndarray  # how much of each patch lies in the leg's mask
    leg_skin: np.ndarray  # from 0 to 1: how far each counts as evidence
    facts: Facts

    @classmethod
    def read(cls, features: np.ndarray, columns: tuple[str, ...]) -> Self:
        first = columns.index(CONDITIONS[0])
        conditions = dict(zip(columns[first:], features[:, first:].T.astype(np.float32), strict=True))
        conditions.pop(LOOK, None)
        leg_share = conditions.pop("leg_share")
        leg_skin = conditions.pop("leg_skin", np.ones_like(leg_share))
        facts = Facts(bare=float(leg_skin.mean()), **{name: float(values[0]) for name, values in conditions.items()})
        return cls(features[:, :first], leg_share, leg_skin, facts)

    def table(self, columns: tuple[str, ...], look: int) -> np.ndarray:
        """The inverse of `read`."""
        conditions: dict[str, Any] = vars(self.facts) | {
            "leg_share": self.leg_share,
            "leg_skin": self.leg_skin,
            LOOK: look,
        }
        wanted = [np.broadcast_to(conditions[name], len(self.inputs)) for name in columns[self.inputs.shape[1] :]]
        return np.column_stack([self.inputs, *wanted]).astype(np.float32)

    @property
    def tokens(self) -> np.ndarray:
        return self.inputs[:, TOKENS]

    def centred(self, share: float) -> np.ndarray:
        """The inputs, less a share of the leg's mean token. What all its skin has in common is age, light or camera."""
        inputs = self.inputs.astype(np.float32)
        if share:
            weights = self.leg_skin + 1e-3
            inputs[:, TOKENS] -= share * (weights @ inputs[:, TOKENS]) / weights.sum()
        return inputs

    def hand_made(self, name: str) -> np.ndarray:
        return self.inputs[:, HAND_MADE.index(name) - len(HAND_MADE)].astype(np.float32)


Look = dict[int, Patches]  # by scale, finest first


def looks(description: Description, layout: Layout) -> list[Look]:
    """A description's patches, look by look."""
    by_look: dict[int, Look] = {}
    for scale, features, kept in zip(layout.scales, description.features, description.kept, strict=True):
        for number, table in enumerate(_split_by_look(features[: kept.sum()], layout)):
            by_look.setdefault(number, {})[scale] = Patches.read(table, layout.features)
    return list(by_look.values())


def _split_by_look(rows: np.ndarray, layout: Layout) -> list[np.ndarray]:
    if layout.features[-1] != LOOK:
        return [rows]
    in_first_look = np.count_nonzero(rows[:, -1] == 0)
    return [table for table in (rows[:in_first_look], rows[in_first_look:]) if len(table)]


def facts_of(look: Look) -> Facts:
    return look[min(look)].facts


def surest(share: np.ndarray) -> np.ndarray:
    """The patches that are mostly leg, or failing those, the ones that are most so."""
    return share >= min(0.6, share.max())
