"""What a model keeps of the photos that it learns from: their signatures, and a memory of its answers."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.imaging.copies import signatures
from cvi_batch.learning.lesson import remembered
from cvi_batch.methods.base import Grounds
from cvi_batch.methods.grader import Experience, Grader
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.teaching import cases_of
from cvi_batch.storage.store import Store

MOST_RECALLED = 3000  # of the photos and views that a model was trained on, which bounds the time that this takes


def first_experience(grader: Grader, store: Store, samples: Samples, seed: int) -> Experience:
    """Of a model that has just been fitted on these samples."""
    recalled = np.sort(np.random.default_rng(seed).permutation(len(samples))[:MOST_RECALLED])
    grounds = []
    for description in samples[recalled].descriptions():
        with suppress(Rejected):
            grounds.append(grader.grounds(description))
    places = samples.photos().rows // store.rows_per_photo
    return with_more(Experience(), store, places, grounds, seed)


def with_more(old: Experience, store: Store, places: np.ndarray, grounds: list[Grounds], seed: int) -> Experience:
    """`places` are those of the photos in the store, and `grounds` those of the answers to remember."""
    known = signatures([store.sketches[place] for place in places])
    memory = remembered(cases_of(grounds), seed) if grounds else None
    return replace(
        old,
        signatures=known if old.signatures is None else np.vstack([old.signatures, known]),
        memory=memory.beside(old.memory) if memory else old.memory,
    )
