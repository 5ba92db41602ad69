"""Time whole commands and their Python functions, each beside a peer or its floor in the same run.

Sections: peer (12 MP photos, beside three scripts), cold (one photo, and --help), sources (formats, archives and S3),
methods (every command for every method), scale (10,000 and 100,000 photos, and workers), large (10,000 12 MP JPEGs).
"""

import argparse
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pillow_heif
from joblib import Parallel, delayed
from PIL import Image

import cvi_batch
from benchmarks import photos
from benchmarks.measure import CLI, as_command, as_function, measure
from benchmarks.photos import encode
from cvi_batch.errors import Rejected
from cvi_batch.features.backbone import Backbone
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.thumbnail import reduced, thumbnail
from cvi_batch.learning.threads import one_thread_for_a_photo
from cvi_batch.methods import METHODS
from cvi_batch.report.overlay import overlay
from cvi_batch.storage import files
from cvi_batch.storage.model import load_model
from cvi_batch.storage.systems import locate
from cvi_batch.synthetic.drawing import draw_leg

SEED = 53


@cache
def jpegs(count=20):
    return [encode(pixels, quality=94) for pixels in photos.phone_photos(count, SEED)]


@cache
def heics(count=10):
    """In tiles of 512 px, as an iPhone's are."""
    files = [io.BytesIO() for _ in range(count)]
    for file, pixels in zip(files, photos.phone_photos(count, SEED), strict=True):
        picture = pillow_heif.from_pillow(Image.fromarray(pixels))
        picture.save(file, quality=65, tile_size=512, enc_params={"preset": "ultrafast"})
    return [file.getvalue() for file in files]


def python(module, *arguments):
    return measure(sys.executable, "-m", f"benchmarks.{module}", *arguments)


def score(source, *options):
    shutil.rmtree("out", ignore_errors=True)
    return measure(*CLI, "score", source, "--out", "out", *options)


def versus(name, cost, other, theirs):
    print(
        f"{name}: {cost}. {other}: {theirs.seconds:.2f} s. Ours takes {cost.seconds / theirs.seconds:.2f} of that.",
        flush=True,
    )


def peer(options):
    """The other two peers run on the CPU alone."""
    contents, count, suffix = (jpegs(100), 500, ".jpg") if options.format == "jpeg" else (heics(), 100, ".heic")
    folder = photos.fill(Path("peer"), contents, count, suffix)
    print(f"{count} photos of 12 MP and {np.mean([path.stat().st_size for path in folder.iterdir()]) / 1e6:.1f} MB.")
    device = "--device", options.device
    ours = score(folder, *device)
    print(json.loads(Path("out/run.json").read_text())["seconds"])
    versus("score", ours, "Pillow and ResNet-50", python("peer", folder, "peer.csv", *device))
    if options.device == "cpu":
        measure(sys.executable, "-c", "from benchmarks.peer_tuned import export; export()")
        versus("score", ours, "The same, tuned", python("peer_tuned", folder, "peer.csv"))
        versus("score", ours, "DINOv2-small", python("peer_dino", folder, "peer.csv"))
        _where_the_time_goes(contents)


def _where_the_time_goes(contents):
    """For each photo, on one core. With these, another processor's rate can be worked out from its backbone's."""
    model, spent, passes = load_model("cvi-deep"), Counter(), Backbone.tokens

    def timed(backbone, pixels, wanted, depths):
        start = time.perf_counter()
        tokens = passes(backbone, pixels, wanted, depths)
        spent.update(backbone=time.perf_counter() - start, token_blocks=int(wanted.sum()) * max(depths))
        return tokens

    model.grade(contents[0])
    with patch.object(Backbone, "tokens", timed), one_thread_for_a_photo():
        for data in contents:
            spent.update(_steps(model, data))
    each = {name: 1e3 * total / len(contents) for name, total in spent.items()}
    print(f"Each photo: {each.pop('token_blocks') / 1e3:,.0f} token-blocks. Grading includes the backbone.")
    print(", ".join(f"{name} {ms:.0f} ms" for name, ms in each.items()))


def cold(options):
    folder = photos.fill(Path("cold"), jpegs(), 1, ".jpg")
    for model in ("cvi-deep", "cvi-semantic"):
        score(folder, "--model", model)
        versus(f"one photo, {model}", score(folder, "--model", model), "Floor", python("floor", folder))
    versus("--help", measure(*CLI, "--help"), "Python alone", measure(sys.executable, "-c", ""))


@contextmanager
def s3():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_EC2_METADATA_DISABLED": "true"}
    os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.05)
            locate("s3://photos")[0].mkdir("photos")
            yield "s3://photos/in"
        finally:
            server.kill()


def sources(options):
    folder = photos.fill(Path("jpeg"), jpegs(), options.photos, ".jpg")
    cut_outs = [encode(pixels, "BMP") for pixels, _ in photos.legs(20, SEED)]
    with zipfile.ZipFile("jpeg.zip", "w") as archive, s3() as bucket:
        for path in folder.iterdir():
            archive.write(path)
            files.write(f"{bucket}/{path.name}", path.read_bytes())
        archive.close()
        kinds = {"JPEG folder": folder, "JPEG zip": "jpeg.zip", "JPEG on S3": bucket}
        kinds["cut-outs"] = photos.fill(Path("bmp"), cut_outs, options.photos, ".bmp")
        kinds["HEIC, a fifth as many"] = photos.fill(Path("heic"), heics(), options.photos // 5, ".heic")
        for name, source in kinds.items():
            versus(f"{options.photos} photos, {name}", score(source), "Floor", python("floor", source))


def methods(options):
    """The floor of each is decoding the same drawn cut-outs."""
    drawn = cvi_batch.draw("drawn", per_band=options.photos // 5, seed=SEED)
    one, floor = f"{drawn}/imagedata/5/drawn-0000.png", python("floor", drawn).seconds
    print(f"{options.photos} cut-outs; the floor is {floor:.2f} s. Each has the command, then the function.")
    for method in options.methods:
        store, model, figures = f"{method}.zarr", f"{method}.model", []
        for command, first, named in (
            ("extract", drawn, {"store": store, "method": method}),
            ("train", store, {"out": model}),
            ("evaluate", store, {"out": "out-evaluation", "repeats": 2}),
            ("score", drawn, {"out": "out-scores", "model": model}),
            ("explain", one, {"model": model}),
            ("similar", one, {"store": store}),
            ("inspect", store, {}),
        ):
            again = {
                key: f"{value}2" if key == "out" or (command, key) == ("extract", "store") else value
                for key, value in named.items()
            }
            figures.append(f"{command}: {as_command(command, first, **named)}; {as_function(command, first, **again)}")
        print(method, *figures, sep="\n  ", flush=True)
    for command in (
        ("compare", "out-evaluation", "out-evaluation2", "--out=compared"),
        ("forget", "out-scores", "--image=imagedata/5/drawn-0000.png"),
    ):
        print(f"{command[0]}: {measure(*CLI, *command)}")


def scale(options):
    """On tiny photos that are soon rejected, so that any cost that grows with the night stands out."""
    tiny, semantic = [encode(draw_leg(1, SEED).pixels[::8, ::8].copy(), quality=95)], ("--model", "cvi-semantic")
    each = {}
    for count in (10_000, 100_000):
        cost = score(photos.fill(Path(f"tiny{count}"), tiny, count, ".jpg"), *semantic)
        each[count] = cost.seconds / count
        print(f"{count} small photos: {cost}; {each[count] * 1e3:.2f} ms each.", flush=True)
    folder = photos.fill(Path("workers"), jpegs(), 400, ".jpg")
    versus("400 JPEGs, two workers", score(folder, "--workers", "2"), "One worker", score(folder, "--workers", "1"))


def large(options):
    folder = photos.fill(Path("large"), jpegs(), options.large, ".jpg")
    cost, cores = score(folder), os.process_cpu_count()
    publishing = json.loads(Path("out/run.json").read_text())["seconds"]["publishing"]
    versus(f"{options.large} JPEGs", cost, "Floor", python("floor", folder))
    each = np.mean(Parallel(cores)(delayed(_bare)(jpegs()) for _ in range(cores)), axis=0) * options.large / cores
    print(f"Decode, describe and predict alone: {each[0]:.1f} s. Overhead: {cost.seconds / each[0] - 1:.1%}.")
    print(f"The report, with its pictures and the CSV: {(each[1] + publishing) / cost.seconds:.1%} of the run.")


def _bare(contents):
    """Seconds for each photo: to grade it, and to draw its pictures."""
    cv2.setNumThreads(1)
    model = load_model("cvi-deep")
    spent = [steps for data in contents * 4 if (steps := _steps(model, data))][len(contents) :]
    return np.mean([(steps["decoding"] + steps["grading"], steps["pictures"]) for steps in spent], axis=0)


def _steps(model, data):
    """The seconds that each takes. Nothing for a photo that is rejected."""
    clock = [time.perf_counter()]
    with suppress(Rejected):
        photo = decode(data, model.method.side)
        clock.append(time.perf_counter())
        description, prediction = model.assess(photo)
        clock.append(time.perf_counter())
        thumbnail(small := reduced(photo.pixels))
        thumbnail(overlay(small, description.boxes[0], prediction.counted[0]))
        return dict(zip(("decoding", "grading", "pictures"), np.diff([*clock, time.perf_counter()]), strict=True))
    return {}


def main():
    sections = {section.__name__: section for section in (peer, cold, sources, methods, scale, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help="default: all")
    parser.add_argument("--photos", type=int, default=200, help="for sources and methods")
    parser.add_argument("--large", type=int, default=10_000, help="photos, for large")
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--format", choices=("jpeg", "heic"), default="jpeg", help="for peer")
    parser.add_argument("--device", default="cpu", help="for peer")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    )
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for name in options.sections:
            print(f"\n{name}")
            sections[name](options)


if __name__ == "__main__":
    main()
