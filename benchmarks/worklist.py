"""Time a night, `review` and `decide` on a folder with a long history: ten photos for each leg.

The history's rows are made up, as copies of five real ones, in parts of the usual size. The night's photos are drawn.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import cvi_batch
from benchmarks.measure import CLI, as_command, as_function, measure
from benchmarks.photos import encode
from cvi_batch.sources.items import File, Item
from cvi_batch.synthetic.drawing import draw_leg

SEED, PART, PARTS_A_NIGHT, VISITS = 47, 64, 16, 10
HEADER = "path,patient,side,taken,phone\n"
SERVERS = {
    "review": [*CLI, "review", "out", "--port", "0"],
    "serve": [sys.executable, "-c", "import cvi_batch; cvi_batch.serve('out', port=0)"],
}


class _NoRedirects(HTTPRedirectHandler):
    def http_error_303(self, request, answer, *_):
        return answer


fetch = build_opener(ProxyHandler({}), _NoRedirects).open


def columns_of(number, legs):
    visit, leg = divmod(number, legs)
    taken = date(2024, 1, 1) + timedelta(100 * visit + leg % 90)
    patient, side = f"P{leg // 2:07d}", ("left", "right")[leg % 2]
    path = f"{patient}/{taken}/{side}.jpg"
    return {"path": path, "patient": patient, "side": side, "taken": str(taken), "phone": f"555 {leg // 2:07d}"}


def upload(numbers, legs):
    """Draws their photos, and returns their rows of the manifest."""
    rows = [columns_of(number, legs) for number in numbers]
    for number, row in zip(numbers, rows, strict=True):
        Path(row["path"]).parent.mkdir(parents=True, exist_ok=True)
        Path(row["path"]).write_bytes(encode(draw_leg(number % 5 + 1, SEED + number).pixels, quality=95))
    return [",".join(row.values()) + "\n" for row in rows]


def make_history(legs, model):
    Path("m.csv").write_text(HEADER + "".join(upload(range(5), legs)))
    cvi_batch.score("m.csv", "out", model=model, scheduler="sync")
    real, pictures = (pq.read_table(next(Path("out", name).glob("0*"))) for name in ("parts", "pictures"))
    rng, source = np.random.default_rng(SEED), real["source"][0].as_py()
    with Path("m.csv").open("a") as manifest:
        for part, start in enumerate(range(5, legs * VISITS, PART)):
            columns = [columns_of(number, legs) for number in range(start, min(start + PART, legs * VISITS))]
            items = [Item(row["path"], File(""), columns=tuple(row.items())) for row in columns]
            manifest.writelines(",".join(row.values()) + "\n" for row in columns)
            run_id = f"{2 + part // PARTS_A_NIGHT:06d}-20260101T020000Z"
            own = {
                "image": [item.image for item in items],
                "inputs": [item.inputs for item in items],
                "key": [item.key(source) for item in items],
                "stamp": rng.integers(2**62, size=len(items)),
                "sha256": [rng.bytes(32).hex() for _ in items],
                "taken_on": [date.fromisoformat(row["taken"]) for row in columns],
                "run_id": [run_id] * len(items),
                "p_severe": rng.random(len(items)),
            }
            like = rng.choice(5, len(items), p=[0.35, 0.25, 0.2, 0.15, 0.05])
            for folder, table in (("parts", real), ("pictures", pictures)):
                values = {
                    name: own.get(name, column)
                    for name, column in zip(table.column_names, table.take(like), strict=True)
                }
                pq.write_table(
                    pa.table(values, table.schema), f"out/{folder}/{run_id}.{part:07d}.parquet", compression="zstd"
                )


def night(what, model):
    cost = measure(*CLI, "score", "m.csv", "--out", "out", "--model", model)
    seconds = json.loads(Path("out/run.json").read_text())["seconds"]
    print(f"{what}: {cost}. Beyond listing, {cost.seconds - seconds['listing']:.1f} s. {seconds}", flush=True)


def decide(patients):
    """Each way closes one side."""
    for side, run in (("left", as_command), ("right", as_function)):
        Path("done.csv").write_text("patient,side,done\n" + "".join(f"P{one:07d},{side},yes\n" for one in patients))
        print(f"decide, {len(patients)} rows, {run.__name__}: {run('decide', 'out', 'done.csv')}", flush=True)


def review(way, patients):
    start = time.perf_counter()
    with subprocess.Popen(SERVERS[way], stdout=subprocess.PIPE, text=True) as server:
        try:
            home, _, token = server.stdout.readline().strip().partition("/?token=")
            print(f"{way} starts in {time.perf_counter() - start:.1f} s.")
            times = {}

            def ask(what, path, form=None):
                start = time.perf_counter()
                request = Request(home + path, form and urlencode(form).encode(), {"Authorization": f"Bearer {token}"})
                answer = fetch(request).read()
                times.setdefault(what, []).append(time.perf_counter() - start)
                return answer.decode(errors="replace")

            for patient in patients:
                first_screen = ask("the first screen", "/")
                ask("a thumbnail", re.search(r'src="([^"]+)"', first_screen)[1])
                leg = re.search(r"/leg/\d+", ask("a search", f"/?patient=P{patient:07d}"))[0]
                ask("a leg", leg)
                ask("a decision", leg, {"action": "done", "note": "Rang"})
                ask("the call list", "/calls")
            for what, seconds in times.items():
                print(f"  {what}: median {np.median(seconds):.3f} s, slowest {max(seconds):.3f} s")
            print(f"  The server holds {psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB.", flush=True)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--legs", type=int, default=100_000)
    parser.add_argument("--model", default="cvi-deep")
    options = parser.parse_args()
    legs, patients = options.legs, options.legs // 2
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        make_history(legs, options.model)
        night(f"Taking in {legs * VISITS} rows that are all new", options.model)
        decide(range(patients * 9 // 10))
        with Path("m.csv").open("a") as manifest:
            manifest.writelines(upload(range(legs * VISITS, legs * VISITS + 100), legs))
        night("100 new photos, in a manifest that lists them all", options.model)
        decide([0])
        review("review", range(patients - 10, patients))
        review("serve", range(patients - 20, patients - 10))


if __name__ == "__main__":
    main()
