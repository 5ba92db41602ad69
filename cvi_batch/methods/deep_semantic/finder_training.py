"""Fit the finder, on scenes composed from cut-out legs and outlined people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cvi_batch.clinical import LEG, Surface
from cvi_batch.errors import InputError
from cvi_batch.features.backbone import WIDTH
from cvi_batch.imaging.grid import coverage
from cvi_batch.imaging.leg import exact_mask
from cvi_batch.imaging.photo import Photo, in_pixels, resize
from cvi_batch.learning.projection import unit
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.deep_semantic.finder import ROUGH_LEVEL, Finder, Half, fingerprint
from cvi_batch.methods.deep_semantic.frame import Framing, cells_for, frame
from cvi_batch.methods.deep_semantic.network import Network, fit_network, given_shares
from cvi_batch.methods.equipment import Equipment
from cvi_batch.synthetic import skin, subjects
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.clothes import dress
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import wounds
from cvi_batch.synthetic.people import People, bare_legs
from cvi_batch.synthetic.scene import Scene
from cvi_batch.synthetic.veins import spider_veins, varicose_veins

UNFITTED = Finder(cells=96, blocks=(6, 9, 12), level=ROUGH_LEVEL, patch_blocks=(6, 8), halves={})
SIDE = 480
# How often each is in front of the camera. Drawings teach that skin which is very smooth is not a dressing.
SUBJECTS = {"leg": 0.39, "drawing": 0.04, "person": 0.22, "covered": 0.09, "upper": 0.07, "hand": 0.12, "nobody": 0.07}
PROTOTYPES, MOST_LEGS = 128, 400
TOKENS_OF_A_SCENE = 36  # in each pass


@dataclass(frozen=True)
class Tokens:
    features: np.ndarray
    shares: np.ndarray  # (token, surface)

    @classmethod
    def joined(cls, parts: Sequence[Tokens]) -> Tokens:
        return cls(np.concatenate([p.features for p in parts]), np.concatenate([p.shares for p in parts]))


@dataclass(frozen=True)
class Examples:
    """What the scenes of one leg teach."""

    leg: int  # its fingerprint
    coarse: Tokens
    patch: Tokens


@dataclass(frozen=True)
class FinderPlan:
    """The `EncoderPlan` of `deep-semantic`."""

    lender: str | None
    equipment: Equipment
    framing: Framing
    scenes: int  # composed from each leg
    patient_share = None

    @property
    def composes_scenes(self) -> bool:
        return self.lender is None

    def example(self, photo: Photo, label: str) -> Examples | None:
        """Of a cut-out or a photo with a mask. Its first scene always shows the leg itself."""
        mask = exact_mask(photo)
        if mask is None:
            return None
        leg, people = Scene.of(photo.pixels, mask), self.equipment.people
        rng = np.random.default_rng(fingerprint(photo.pixels))
        coarse, patch = [], []
        for number in range(self.scenes):
            subject, cut_out = _subject(leg, people, rng) if number else (leg, True)
            scene = shoot(subject, rng, SIDE, harsh=rng.random() < 0.8, cut_out=cut_out, people=people)
            coarse.append(self._coarse_tokens(scene, rng))
            outline = _loose_outline(scene, rng)
            if outline.mean() > 0.02:
                patch.append(self._framed_tokens(scene, outline, rng))
        return Examples(fingerprint(photo.pixels), Tokens.joined(coarse), Tokens.joined(patch))

    def _coarse_tokens(self, scene: Scene, rng: np.random.Generator) -> Tokens:
        grid = cells_for(scene.shape, UNFITTED.cells)
        shares = [resize(scene.showing(surface).astype(np.float32), grid).ravel() for surface in Surface]
        return _sample(UNFITTED.coarse_tokens(self.equipment.backbone(), scene.pixels), np.column_stack(shares), rng)

    def _framed_tokens(self, scene: Scene, outline: np.ndarray, rng: np.random.Generator) -> Tokens:
        framed = frame(scene.pixels, outline, self.framing)
        shares = [coverage(scene.showing(surface), in_pixels(framed.boxes, scene.size)) for surface in Surface]
        tokens = self.equipment.backbone().tokens(framed.pixels, framed.wanted, UNFITTED.patch_blocks)
        return _sample(tokens, np.column_stack(shares), rng)

    def fit(self, examples: Sequence[Examples]) -> Finder:
        by_leg = {example.leg: example for example in examples}
        legs = [by_leg[leg] for leg in sorted(by_leg)[:MOST_LEGS]]
        if len(legs) < 2:
            raise InputError("Fitting a leg finder takes at least two cut-outs or photos with masks.")
        return replace(UNFITTED, halves={0: _fit_half(legs[0::2]), 1: _fit_half(legs[1::2])})


def _subject(leg: Scene, people: People, rng: np.random.Generator) -> tuple[Scene, bool]:
    """A subject, and whether it is cut out. Without people, their scenes fall to the leg."""
    kind = str(rng.choice(list(SUBJECTS), p=list(SUBJECTS.values())))
    if kind == "nobody":
        return subjects.nobody(SIDE), True
    if kind == "hand":
        return subjects.hand(leg, people, rng, SIDE), True
    if kind == "drawing":
        leg = subjects.drawn_leg(rng)
    choose = {"person": bare_legs, "covered": subjects.covered_legs, "upper": subjects.upper_body}.get(kind)
    if choose and (person := choose(people, rng, SIDE)):
        if kind == "person":
            person = _changed(person, people, rng)
        return person, rng.random() < 0.3
    leg = _changed(leg, people, rng)
    if rng.random() < 0.4:
        leg = dress(leg, people, rng)
    return leg, True


def _changed(leg: Scene, people: People, rng: np.random.Generator) -> Scene:
    leg = subjects.other_skin(leg, rng, 0.8)
    if rng.random() < 0.25:
        leg = tattoo(leg, people, rng)
    for change, chance in ((spider_veins, 0.15), (varicose_veins, 0.1), (wounds, 0.4), (skin.dressing, 0.28)):
        if rng.random() < chance:
            leg = change(leg, rng)
    return leg


def _loose_outline(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """The outline that a coarse pass might draw, mistakes included."""
    mistaken = [surface for surface in Surface if surface and rng.random() < 0.25]
    return UNFITTED.roughen(scene.showing(*LEG, *mistaken))


def _sample(features: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> Tokens:
    """Some tokens, with rare surfaces favoured. Those that lie outside the picture are left out."""
    total = shares.sum(1)
    weights = (shares / np.sqrt(shares.sum(0) + 1)).sum(1) * (total > 0.5)
    count = min(TOKENS_OF_A_SCENE, int(np.count_nonzero(weights)))
    chosen = rng.choice(len(shares), count, replace=False, p=weights / weights.sum())
    return Tokens(features[chosen].astype(np.float16), (shares[chosen] / total[chosen, None]).astype(np.float32))


def _fit_half(legs: Sequence[Examples]) -> Half:
    from sklearn.cluster import MiniBatchKMeans

    coarse = Tokens.joined([leg.coarse for leg in legs])
    deepest = coarse.features[coarse.shares[:, LEG].sum(1) > 0.5, -WIDTH:].astype(np.float32)
    centres = MiniBatchKMeans(min(PROTOTYPES, len(deepest)), n_init=1, random_state=0).fit(deepest).cluster_centers_
    return Half(
        seen=np.array([leg.leg for leg in legs]),
        prototypes=unit(centres),
        coarse=_fit_surfaces(coarse),
        patch=_fit_surfaces(Tokens.joined([leg.patch for leg in legs])),
    )


def _fit_surfaces(tokens: Tokens) -> Network:
    """A network that takes tokens as they come: the standardising is folded into its first layer."""
    x = tokens.features
    standardiser = Standardiser.of(x[:: len(x) // 8000 + 1].astype(np.float32))
    standardiser.overwrite(x)
    steps = int(np.clip(len(x) // 30, 300, 3000))
    network = fit_network(x, tokens.shares, np.arange(len(x)), width=96, steps=steps, seed=0, target=given_shares)
    hidden, hidden_bias = standardiser.folded(network.hidden, network.hidden_bias)
    return replace(network, hidden=hidden, hidden_bias=hidden_bias)
