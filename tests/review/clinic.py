"""A clinic's folder, as the tests of the worklist build and read it."""

import http.client
import os
import subprocess
from contextlib import closing, contextmanager
from datetime import date, timedelta
from hashlib import sha256
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pyarrow as pa

import cvi_batch
from cvi_batch.review.lists import publish_lists
from cvi_batch.review.opening import catch_up, open_worklist
from cvi_batch.sources.items import File, Item
from cvi_batch.storage.results import BOOKKEEPING, Results
from tests.helpers import INSTALLED, encode, jpeg, leg, read_csv

PATTERN = "{patient}/{taken}/{side}.*"
BANDS = {"mild": 1, "spider": 2, "moderate": 3, "severe": 4, "ulcer": 5}
FIRST_DAY = date(2027, 1, 4)
TEXTS = ("source", "image", "status", "reason", "message", "label", "sha256", "model_id", "run_id", "urgency")
SCHEMA = pa.schema(dict.fromkeys(TEXTS, pa.string()) | BOOKKEEPING)


def photo(kind, mark):
    """Of a leg of this kind, with bytes that no other `mark` gives."""
    picture = encode(leg().pixels[::8, ::8].copy()) if kind == "retake" else jpeg(BANDS[kind])
    return picture + str(mark).encode()


def photos(kinds):
    return {name: photo(kind, name) for name, kind in kinds.items()}


def legs(out):
    return {f"{row['patient'] or row['worst_image']} {row['side']}".strip(): row for row in read_csv(out / "legs.csv")}


def open_legs(out):
    return {name: row["urgency"] for name, row in legs(out).items() if row["open"] == "true"}


def new(run):
    return {urgency: count for urgency, count in run.new.items() if count}


def decide(out, table):
    (out.parent / "decisions.csv").write_text(table)
    return cvi_batch.decide(out, out.parent / "decisions.csv")


def add_run(out, rows):
    """Without any photo or model. Each row is (image, patient, side, day or None, urgency)."""
    results = Results(str(out))
    run_id = results.new_run_id(0)
    table = []
    for image, patient, side, day, urgency in rows:
        item = Item(image, File(image), columns=(("patient", patient), ("side", side)))
        status = {"retake": "rejected", "review": "review"}.get(urgency, "scored")
        table.append(
            {"source": "in", "image": image, "status": status, "urgency": urgency, "run_id": run_id}
            | {"label": {"ulcer": "severe", "review": "mild", "retake": None}.get(urgency, urgency)}
            | {"reason": {"retake": "too_dark", "review": "close_call"}.get(urgency)}
            | {"sha256": sha256(image.encode()).hexdigest(), "key": item.key("in"), "inputs": item.inputs}
            | {"taken_on": day and FIRST_DAY + timedelta(day), "read_on": FIRST_DAY}
        )
    results.write_part(f"{run_id}.0000000.parquet", table, SCHEMA)
    results.gather(SCHEMA)
    catch_up(results)
    with closing(open_worklist(out)) as worklist:
        publish_lists(worklist)


class Server:
    """The installed command, and a client that follows nothing and keeps no cookie."""

    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, "it did not start"
        self.port, self.token = urlsplit(self.url).port, self.url.partition("token=")[2]

    def ask(self, path, form=None, **headers):
        sent = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/x-www-form-urlencoded"}
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), sent)
            answer = connection.getresponse()
            data = answer.read()
        return SimpleNamespace(
            status=answer.status, headers=answer.headers, data=data, text=data.decode(errors="replace")
        )


@contextmanager
def reviewing(out, *options, **environment):
    command = [INSTALLED, "review", out, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
