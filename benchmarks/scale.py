"""How listing, matching of annotations and grouping of near-copies grow, and what a refusal costs.

python -m benchmarks.scale
"""

import gzip
import io
import json
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.measure import CLI, measure
from cvi_batch.imaging.copies import SIDE, near_copies
from cvi_batch.sources.cells import MOST_FILE_BYTES
from cvi_batch.sources.entries import Listing, Source
from cvi_batch.sources.exports import with_annotations
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.listing import entries_of
from cvi_batch.synthetic.drawing import draw_leg

SIZES = (10_000, 100_000)


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def paths(count):
    return [f"p{n // 2}/{('left', 'right')[n % 2]}.jpg" for n in range(count)]


def uploads(folder, count):
    for path in paths(count):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def listed(source):
    return lambda: Listing.of(entries_of(Source(str(source))))


def a_folder(home, count):
    return listed(uploads(home, count))


def a_manifest(home, count, name="m.csv"):
    rows = (f"{path},{path.partition('/')[0]}" for path in paths(count))
    (uploads(home, count) / name).write_text("\n".join(["path,patient", *rows]))
    return listed(home / name)


def a_folder_with_a_manifest(home, count):
    a_manifest(home, count, "manifest.csv")
    return listed(home)


def a_zip(home, count):
    with zipfile.ZipFile(home / "a.zip", "w") as archive:
        for path in paths(count):
            archive.writestr(path, "")
    return listed(home / "a.zip")


def annotations_of_namesakes(home, count):
    images = [{"id": n, "file_name": path, "width": 9, "height": 9} for n, path in enumerate(paths(count))]
    shapes = [{"image_id": n, "category_id": 1, "bbox": [1, 1, 5, 5]} for n in range(count)]
    export = {"images": images, "annotations": shapes, "categories": [{"id": 1, "name": "ulcer"}]}
    (home / "coco.json").write_text(json.dumps(export))
    items = [Item(path, File(f"/in/{path}")) for path in paths(count)]
    return lambda: with_annotations(items, [home / "coco.json"])


def near_copies_among_like_legs(home, count):
    """The hard case: every picture is a leg on black, of one of a hundred shapes. A tenth have a copy."""
    rng = np.random.default_rng(0)
    legs = [
        cv2.resize(draw_leg(n % 5 + 1, n).pixels[..., 0], (64, 64), interpolation=cv2.INTER_AREA) for n in range(100)
    ]
    sketches = []
    for n in range(count * 9 // 10):
        moved = cv2.warpAffine(legs[n % 100], np.eye(2, 3) + rng.normal(0, [0.05, 0.05, 2], (2, 3)), (64, 64))
        grained = (moved * rng.uniform(0.6, 1, moved.shape)).astype(np.uint8)
        sketches.append(cv2.resize(grained, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    originals = len(sketches)
    sketches += [(one + rng.normal(0, 0.7, one.shape)).clip(0, 255).astype(np.uint8) for one in sketches[: count // 10]]

    def group():
        pairs = {tuple(sorted(pair)) for pair in near_copies(sketches)}
        true = {(n, originals + n) for n in range(count // 10)}
        print(f"  ({len(pairs & true)} of {len(true)} copies found, and {len(pairs - true)} other pairs)")

    return group


def tar_of(members, file):
    with gzip.open(file, "wb", compresslevel=1) as stream:
        for name, size in members:
            header = tarfile.TarInfo(name)
            header.size = size
            stream.write(header.tobuf())
            for _ in range(size // 2**20):
                stream.write(bytes(2**20))


def past_the_limits(home):
    tar_of([("a.jpg", 2**32)], home / "zeros.tar.gz")
    tar_of((("a.jpg", 0) for _ in range(2_000_000)), home / "headers.tar.gz")
    with zipfile.ZipFile(home / "zeros.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=6) as archive:
        for n in range(8):
            archive.writestr(f"{n}.jpg", bytes(200 * 2**20))
    for name in ("huge.jpg", "huge.csv"):
        with (home / name).open("wb") as file:
            file.truncate(5 * 10**9)
    row = ",".join(["path", "é", *map(str, range(2000))]) + "\n"
    (home / "columns.csv").write_text(row * (MOST_FILE_BYTES // len(row.encode())))
    (home / "line.csv").write_text("path\n" + "a" * (MOST_FILE_BYTES - 5))
    Image.new("1", (40_000, 40_000)).save(home / "pixels.png")
    small = io.BytesIO()
    Image.new("RGB", (8, 8)).save(small, "JPEG")
    (home / "pixels.jpg").write_bytes(small.getvalue().replace(b"\x08\0\x08\0\x08", b"\x08\xf0\0\xf0\0"))
    return sorted(home.iterdir())


def main():
    for case in (
        a_folder,
        a_manifest,
        a_folder_with_a_manifest,
        a_zip,
        annotations_of_namesakes,
        near_copies_among_like_legs,
    ):
        times = []
        for count in SIZES:
            with tempfile.TemporaryDirectory() as home:
                times.append(seconds(case(Path(home), count)))
        print(f"{case.__name__}: {times[0]:.2f} s, then {times[1]:.2f} s: {times[1] / times[0]:.1f} times")
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as out:
        for source in past_the_limits(Path(home)):
            print(f"{source.name}: {measure(*CLI, 'score', source, '--out', Path(out, source.name), codes=(0, 2))}")


if __name__ == "__main__":
    main()
