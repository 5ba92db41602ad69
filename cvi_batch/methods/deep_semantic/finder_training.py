"""Fit the finder, on scenes composed from cut-out legs and outlined people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import LEG, Surface
from cvi_batch.errors import InputError
from cvi_batch.features.backbone import WIDTH, Backbone
from cvi_batch.imaging.grid import coverage
from cvi_batch.imaging.photo import resize
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.deep_semantic.finder import ROUGH_LEVEL, Finder, fingerprint
from cvi_batch.methods.deep_semantic.frame import Framing, cells_for, frame
from cvi_batch.methods.deep_semantic.network import fit_network, given_shares
from cvi_batch.synthetic import skin, subjects
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.clothes import dress
from cvi_batch.synthetic.ink import tattoo
from cvi_batch.synthetic.lesions import wounds
from cvi_batch.synthetic.people import People, bare_legs
from cvi_batch.synthetic.scene import Scene
from cvi_batch.synthetic.veins import spider_veins, varicose_veins

UNFITTED = Finder(cells=100, blocks=(6, 9, 12), level=ROUGH_LEVEL, patch_blocks=(6, 8))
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
    def joined(cls, parts: Sequence["Tokens"]) -> "Tokens":
        return cls(np.concatenate([p.features for p in parts]), np.concatenate([p.shares for p in parts]))


@dataclass(frozen=True)
class Examples:
    """What the scenes of one leg teach."""

    leg: int  # its fingerprint
    coarse: Tokens
    patch: Tokens


def examples(
    backbone: Backbone, pixels: np.ndarray, mask: np.ndarray, people: People, framing: Framing, count: int
) -> Examples:
    leg, rng = Scene.of(pixels, mask), np.random.default_rng(fingerprint(pixels))
    coarse, patch = [], []
    for number in range(count):
        subject, cut_out = _subject(leg, people, rng) if number else (leg, True)
        scene = shoot(subject, rng, SIDE, harsh=rng.random() < 0.8, cut_out=cut_out, people=people)
        layers = [scene.showing(surface) for surface in Surface]
        grid = cells_for(scene.shape, UNFITTED.cells)
        shares = np.column_stack([resize(layer.astype(np.float32), grid).ravel() for layer in layers])
        coarse.append(_sample(UNFITTED.coarse_tokens(backbone, scene.pixels), shares, rng))
        if (outline := _loose_outline(scene, rng)).mean() > 0.02:
            framed = frame(scene.pixels, outline, framing)
            boxes = framed.boxes * np.tile(scene.shape[::-1], 2)
            shares = np.column_stack([coverage(layer, boxes) for layer in layers])
            patch.append(_sample(backbone.tokens(framed.pixels, framed.wanted, UNFITTED.patch_blocks), shares, rng))
    return Examples(fingerprint(pixels), Tokens.joined(coarse), Tokens.joined(patch))


def _subject(leg: Scene, people: People, rng: np.random.Generator) -> tuple[Scene, bool]:
    """A subject, and whether it is cut out. Without people, their scenes fall to the leg."""
    kind = rng.choice(list(SUBJECTS), p=list(SUBJECTS.values()))
    if kind == "nobody":
        return subjects.nobody(SIDE), True
    if kind == "hand":
        return subjects.hand(leg, people, rng, SIDE), True
    if kind == "drawing":
        leg = subjects.drawn_leg(rng)
    choose = {"person": bare_legs, "covered": subjects.covered_legs, "upper": subjects.upper_body}.get(kind)
    if choose and (person := choose(people, rng, SIDE)):
        return _changed(person, people, rng) if kind == "person" else person, rng.random() < 0.3
    leg = _changed(leg, people, rng)
    return dress(leg, people, rng) if rng.random() < 0.4 else leg, True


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
    chosen = rng.choice(
        len(shares), min(TOKENS_OF_A_SCENE, int(np.count_nonzero(weights))), False, weights / weights.sum()
    )
    return Tokens(features[chosen].astype(np.float16), (shares[chosen] / total[chosen, None]).astype(np.float32))


def fit_finder(legs: Sequence[Examples]) -> Arrays:
    distinct = sorted({leg.leg: leg for leg in legs}.values(), key=lambda leg: leg.leg)[:MOST_LEGS]
    if len(distinct) < 2:
        raise InputError("Fitting a leg finder takes at least two cut-outs or photos with masks.")
    design = {name: np.array(value) for name, value in vars(UNFITTED).items() if name != "halves"}
    return design | {"halves": {str(half): _fit_half(distinct[half::2]) for half in (0, 1)}}


def _fit_half(legs: Sequence[Examples]) -> Arrays:
    from sklearn.cluster import MiniBatchKMeans

    coarse = Tokens.joined([leg.coarse for leg in legs])
    deepest = coarse.features[coarse.shares[:, LEG].sum(1) > 0.5, -WIDTH:].astype(np.float32)
    centres = MiniBatchKMeans(min(PROTOTYPES, len(deepest)), n_init=1, random_state=0).fit(deepest).cluster_centers_
    return {
        "seen": np.array([leg.leg for leg in legs]),
        "prototypes": centres / np.linalg.norm(centres, axis=1, keepdims=True),
        "coarse": _fit_surfaces(coarse),
        "patch": _fit_surfaces(Tokens.joined([leg.patch for leg in legs])),
    }


def _fit_surfaces(tokens: Tokens) -> Arrays:
    """A network that takes tokens as they come: the standardising is folded into its first layer."""
    x = tokens.features
    standardiser = Standardiser.of(x[:: len(x) // 8000 + 1].astype(np.float32))
    standardiser.overwrite(x)
    steps = int(np.clip(len(x) // 30, 300, 3000))
    network = fit_network(x, tokens.shares, np.arange(len(x)), width=96, steps=steps, seed=0, target=given_shares)
    network["hidden"], network["hidden_bias"] = standardiser.folded(network["hidden"], network["hidden_bias"])
    return network
