"""A night reports itself: in its log, `run.json`, its own CSV, messages and metrics."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import cvi_batch
from cvi_batch.clinical import Urgency
from cvi_batch.review.journal import Night
from cvi_batch.scoring.drift import drift
from cvi_batch.storage.locks import locked
from tests.helpers import cli, everything_in, folder_of, read_csv
from tests.review.clinic import PATTERN, photos

ULCER = {"Quixote/2027-01-03/left.jpg": "ulcer", "B/2027-01-03/left.jpg": "mild"}
USUAL = np.array([0.02, 0.2, 0.15, 0.1, 0.23, 0.3])  # the shares of each urgency


@pytest.fixture
def inbox():
    """A webhook on loopback. It refuses while `is_down`."""
    inbox = SimpleNamespace(messages=[], is_down=False)

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not inbox.is_down:
                inbox.messages.append(f"{sent['title']}\n{sent['message']}")
            self.send_response(503 if inbox.is_down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        inbox.url = f"json://127.0.0.1:{server.server_port}/hunter2"
        yield inbox
        server.shutdown()


@pytest.fixture
def job(model, inbox, tmp_path, monkeypatch):
    """Runs a job file, after some uploads."""
    monkeypatch.setenv("HOOK", inbox.url)

    def job(uploads, notify="", source="in"):
        text = f"""metrics = "public/cvi.prom"
            [[notify]]
            url = "${{HOOK}}"
            {notify}
            [score]
            source = "{source}"
            out = "out"
            model = "{model}"
            pattern = "{PATTERN}"
            """
        folder_of(tmp_path / "in", photos(uploads))
        return cli("run", folder_of(tmp_path, {"job.toml": text}) / "job.toml", "--scheduler", "sync")

    return job


def metrics(path):
    samples = (sample for family in text_string_to_metric_families(path.read_text()) for sample in family.samples)
    return {
        f"{one.name.removeprefix('cvi_batch_')} {one.labels.get('urgency', '')}".strip(): one.value for one in samples
    }


def last_run(tmp_path):
    return json.loads((tmp_path / "out/run.json").read_text())


def test_a_night_gives_its_counts_everywhere_and_names_nobody(job, inbox, tmp_path):
    done = job(ULCER)
    assert done.stderr.splitlines()[-1].endswith(
        "New photos: 1 ulcer, 0 severe, 0 review, 0 retake, 0 moderate, 1 mild."
    )
    assert last_run(tmp_path)["new"] == dict.fromkeys(Urgency, 0) | {"ulcer": 1, "mild": 1}
    (message,) = inbox.messages
    assert ("1 photo(s) with a suspected ulcer" in message, "1 mild" in message, "Quixote" in message) == (
        True,
        True,
        False,
    )
    public = tmp_path / "public/cvi.prom"
    assert metrics(public).items() >= {"success": 1, "new_photos ulcer": 1, "open_legs ulcer": 1}.items()
    assert (public.read_text(), public.stat().st_mode & 0o777) == ((tmp_path / "out/metrics.prom").read_text(), 0o644)

    job({"C/2027-01-04/left.jpg": "severe"})
    assert (len(inbox.messages), metrics(public)["new_photos ulcer"], metrics(public)["open_legs ulcer"]) == (1, 0, 1)
    job({}, 'on = "always"')
    job({"D/2027-01-04/left.jpg": "ulcer"}, "patients = true")
    assert ("the run finished" in inbox.messages[1], inbox.messages[2].endswith("ulcers: D left.")) == (True, True)


def test_a_message_that_cannot_be_sent_is_a_problem_and_is_sent_later(job, inbox, tmp_path):
    inbox.is_down = True
    for uploads in (ULCER, {}):
        done = job(uploads)
        assert (done.exit_code, "could not be sent" in last_run(tmp_path)["problems"][0]) == (3, True)
        assert metrics(tmp_path / "out/metrics.prom").items() >= {"success": 0, "unsent_messages": 1}.items()
    assert "hunter2" not in done.stderr + everything_in(tmp_path / "out")
    inbox.is_down = False
    assert [job({}).exit_code, job({}).exit_code] == [0, 0]
    assert ["suspected ulcer" in message for message in inbox.messages] == [True]


def test_a_run_that_fails_records_that_and_tells(job, inbox, tmp_path):
    assert (job({}, source="Quixote").exit_code, (tmp_path / "out").exists()) == (2, False)
    job(ULCER, 'on = "failure"')
    finished = last_run(tmp_path)["finished"]
    assert job({}, source="Quixote").exit_code == 2
    run = last_run(tmp_path)
    assert (run["outcome"], "does not exist" in run["error"], run["finished"]) == ("failed", True, finished)
    assert metrics(tmp_path / "public/cvi.prom").items() >= {"success": 0, "open_legs ulcer": 1}.items()
    assert "failed. Newer photos may be missing" in (tmp_path / "out/report.html").read_text()
    with patch("cvi_batch.scoring.score._settle", side_effect=ZeroDivisionError), pytest.raises(ZeroDivisionError):
        job({})
    assert "ZeroDivisionError" in last_run(tmp_path)["error"]
    with locked(str(tmp_path / "out")):
        assert job({}).exit_code == 75
    assert [("a run failed" in message, "Quixote" in message) for message in inbox.messages] == [(True, False)] * 4


def test_one_sources_success_does_not_hide_anothers_failure(score, tmp_path):
    source, out = folder_of(tmp_path / "in", photos(ULCER)), tmp_path / "out"
    score(source, out)
    with pytest.raises(cvi_batch.InputError):
        score(tmp_path / "gone", out)
    score(source, out)
    assert (metrics(out / "metrics.prom")["success"], "failed." in (out / "report.html").read_text()) == (0, True)


def test_an_address_with_a_slip_is_found_before_it_is_needed_and_stops_no_grading(score, tmp_path):
    source = folder_of(tmp_path / "in", photos({"a.jpg": "mild"}))
    run = score(source, tmp_path / "out", notify=[{"url": "nosuchservice://hunter2"}])
    assert (run.by_label, "does not know the url of notify 1" in run.problems[0]) == ({"mild": 1}, True)
    with pytest.raises(cvi_batch.InputError, match="notify on"):
        score(source, tmp_path / "out", notify=[{"url": "json://127.0.0.1", "on": "ulcers"}])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("files_written", range(17))
def test_wherever_a_run_dies_its_ulcer_is_in_one_csv_and_is_told(files_written, score, inbox, tmp_path):
    source, out = folder_of(tmp_path / "in", photos({"a.jpg": "ulcer"})), tmp_path / "out"
    notify = [{"url": inbox.url, "on": "ulcer"}]
    with (
        patch("os.fsync", side_effect=[None] * files_written + [Killed] * 99),
        patch("cvi_batch.scoring.reporting.Reporter._fail"),
        suppress(Killed),
    ):
        score(source, out, notify=notify)
    assert score(source, out, notify=notify).complete
    assert [row["image"] for path in out.glob("runs/*.csv") for row in read_csv(path)] == ["a.jpg"]
    assert "suspected ulcer" in inbox.messages[0]


def nights(rng, count, photos, shares=USUAL):
    counts = rng.multinomial(photos, shares, count).tolist()
    return [Night(0, "", "", new=dict(zip(Urgency, one, strict=True))) for one in counts]


@pytest.mark.parametrize("photos", [5, 30, 300])
def test_usual_nights_seldom_warn(photos):
    usual = nights(np.random.default_rng(photos), 1028, photos)
    assert sum(bool(drift(usual[n], usual[n - 28 : n])) for n in range(28, 1028)) <= 10


def test_a_night_with_half_its_photos_rejected_warns(score, tmp_path):
    rng, spoilt = np.random.default_rng(0), USUAL * 5 / 9 + np.eye(6)[3] * 4 / 9
    warnings = [drift(night, nights(rng, 28, 30)) for night in nights(rng, 100, 30, spoilt)]
    assert sum(any("rejected" in warning for warning in some) for some in warnings) >= 90

    score(folder_of(tmp_path / "in", photos({f"{n}.jpg": "retake" for n in range(30)})), tmp_path / "out")
    run = score(folder_of(tmp_path / "in", photos({f"new{n}.jpg": "mild" for n in range(4)})), tmp_path / "out")
    assert (run.warnings[0].startswith("0% of the 4 new photos are rejected, against 100%"), run.complete) == (
        True,
        True,
    )
