"""Find the pictures that are one photo: saved again, resized, brightened, mirrored or turned.

Legs on black all have much the same outline, so outlines only propose pairs. Fine detail decides.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import shake_128

import cv2
import numpy as np

from cvi_batch.imaging.thumbnail import from_thumbnail

SIDE = 32  # of a sketch
WAVES = 4  # along each side, that make up an outline
NEAREST, FARTHEST = 6, 0.3  # the pairs that are proposed for each picture, and how far apart their outlines may be
# The correlation of two sketches' detail. Copies reach 0.95 or so, and different legs, radiographs or scans 0.6.
ALIKE = 0.85
AT_A_TIME = 4096  # pairs
BITS = 512  # of a signature
ALIKE_BY_SIGNATURE = 0.9  # higher, since its bits give the correlation only to within about 0.03


def sketch(thumbnail: str) -> np.ndarray:
    """From a thumbnail, since that is all that a store keeps of a photo."""
    return cv2.resize(from_thumbnail(thumbnail), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def near_copies(sketches: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Enough pairs of places to join each photo's copies up. The work grows as n log n."""
    from scipy.spatial import KDTree

    stacked = np.reshape(sketches, (-1, SIDE, SIDE))
    details = _details(stacked)
    tree = KDTree(_outlines(stacked))
    for turned, turned_details in zip(_every_way_up(stacked), _every_way_up(details), strict=True):
        # With `eps` the search is approximate, and quick. A copy is far nearer than anything else, so it is found.
        _, nearest = tree.query(_outlines(turned), NEAREST, eps=2, distance_upper_bound=FARTHEST)
        first, rank = np.nonzero((nearest < len(stacked)) & (nearest != np.arange(len(stacked))[:, None]))
        pairs = np.stack([first, nearest[first, rank]], axis=1)
        for some in np.split(pairs, range(AT_A_TIME, len(pairs), AT_A_TIME)):
            likeness = np.einsum("nyx,nyx->n", turned_details[some[:, 0]], details[some[:, 1]])
            yield from map(tuple, some[likeness > ALIKE].tolist())


def signatures(sketches: Sequence[np.ndarray]) -> np.ndarray:
    """(picture, byte): a hash by which each one's copies can be known later, when the picture itself is not kept.

    Each bit is the side of a random plane on which its detail lies. So the share of bits in which two differ is the
    angle between their details, over pi (Charikar 2002).
    """
    return np.packbits(_sides(_details(np.reshape(sketches, (-1, SIDE, SIDE)))), axis=1)


def are_copies(sketches: Sequence[np.ndarray], known: np.ndarray) -> np.ndarray:
    """Whether each is a copy of any picture whose signature is `known`."""
    found = np.zeros(len(sketches), bool)
    least_agreement = BITS * (1 - 2 * np.arccos(ALIKE_BY_SIGNATURE) / np.pi)  # equal bits, less unequal ones
    known_signs = np.unpackbits(known, axis=1).T * np.float32(2) - 1
    for start in range(0, len(sketches), 256):
        some = slice(start, start + 256)
        for turned in _every_way_up(_details(np.array(sketches[some]))):
            agreement = (_sides(turned) * np.float32(2) - 1) @ known_signs
            found[some] |= (agreement > least_agreement).any(1)
    return found


def _sides(details: np.ndarray) -> np.ndarray:
    return details.reshape(len(details), SIDE**2) @ _planes() > 0


@cache
def _planes() -> np.ndarray:
    """From a hash, since NumPy may change its random numbers, and model files keep signatures."""
    random_bytes = np.frombuffer(shake_128(b"planes").digest(SIDE**2 * BITS), np.uint8)
    return random_bytes.reshape(SIDE**2, BITS) - np.float32(127.5)


def _every_way_up(pictures: np.ndarray) -> Iterator[np.ndarray]:
    for side in (pictures, pictures[:, :, ::-1]):
        yield from (np.rot90(side, turns, axes=(1, 2)) for turns in range(4))


def _outlines(sketches: np.ndarray) -> np.ndarray:
    """The longest waves of each, without its mean."""
    waves = np.cos(np.pi * np.outer(np.arange(WAVES), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    return _unit((waves @ sketches @ waves.T).reshape(len(sketches), WAVES**2)[:, 1:])


def _details(sketches: np.ndarray) -> np.ndarray:
    """What blurring takes away, with strong edges capped so that the outline does not drown the skin."""
    details = np.empty(sketches.shape, np.float32)
    for place, grey in enumerate(sketches):
        detail = np.tanh((grey - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)) / 3)
        details[place] = _unit(detail.ravel() - detail.mean()).reshape(SIDE, SIDE)
    return details


def _unit(vectors: np.ndarray) -> np.ndarray:
    """That of a blank picture stays about 0, and so is like nothing."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 0.1)
