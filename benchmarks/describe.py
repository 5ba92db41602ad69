"""Each hand-made method's `describe`, beside the library way of computing the same thing, on one core."""

import time
import warnings

import cv2
import numpy as np
from skimage import data
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from cvi_batch.features import sift
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.projection import fit_pca
from cvi_batch.methods.fisher import Fisher, descriptors, encodings
from cvi_batch.methods.lrpm import Lrpm, blobworld
from cvi_batch.methods.symbolic import Symbolic
from tests.oracles import library, vlfeat


def seconds(work, times=3):
    """The best of a few runs, which leaves out compiling."""
    best = np.inf
    for _ in range(times):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best


def row(name, ours, peer, theirs, times=3):
    ours, theirs = seconds(ours), seconds(theirs, times)
    print(f"| {name} | {ours * 1e3:.1f} ms | {peer} | {theirs * 1e3:.0f} ms | {theirs / ours:.1f} |", flush=True)


def main():
    large = Photo(cv2.resize(data.immunohistochemistry(), (1024, 768), interpolation=cv2.INTER_CUBIC))
    small = Photo(cv2.resize(large.pixels, (384, 384), interpolation=cv2.INTER_AREA))
    lightness = Lrpm().lightness(small)
    points = blobworld.blob_points(lightness, blobworld.texture(lightness))
    row("`lrpm`", lambda: Lrpm().describe(small), "SciPy, scikit-learn", lambda: library.lrpm(lightness, points))
    row(
        "`symbolic`",
        lambda: Symbolic().describe(small),
        "scikit-image per block",
        lambda: library.block_features(Symbolic().grey(small)),
    )
    grey = Fisher().grey(large)
    levels = [Fisher().level(grey, scale) for scale in Fisher().scales]
    row(
        "`fisher`, DAISY",
        lambda: Fisher().describe(large),
        "scikit-image",
        lambda: [library.dense_daisy(level, 30) for level, _ in levels],
        1,
    )
    lattice = np.stack(np.meshgrid(np.arange(22, 1000, 5), np.arange(22, 744, 5)), axis=-1).reshape(-1, 2)
    row(
        "SIFT every 5 px",
        lambda: sift.descriptors(grey, lattice),
        "OpenCV per point",
        lambda: library.dense_sift(grey, lattice),
    )
    row("SIFT every 5 px", lambda: sift.descriptors(grey, lattice), "VLFeat", lambda: vlfeat.dense_sift(grey, 5))
    patches = [grey[y - 20 : y + 21, x - 20 : x + 21] for x, y in lattice[::10]]
    row("LIOP", lambda: descriptors.liop(grey, lattice[::10]), "VLFeat per point", lambda: vlfeat.liop(patches))
    for descriptor in ("daisy", "sift"):
        method = Fisher(descriptor=descriptor)
        x = (description := method.describe(large)).features[description.kept].astype(np.float32)
        pca = fit_pca(x, 48, True)
        codebook = encodings.fit_codebook(pca(x), 64, "fisher", 0)
        both = seconds(lambda m=method, p=pca, c=codebook: m.vector(p, c, m.describe(large)))
        print(f"{descriptor}: describe and encode {both:.3f} s")
    z, places = pca(x), np.zeros((len(x), 2))
    row(
        "Fisher vector",
        lambda: encodings.encode(codebook, [(z, places)], "fisher", 1),
        "VLFeat",
        lambda: vlfeat.fisher(z, codebook),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # the plain mixtures are timed, not used
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
