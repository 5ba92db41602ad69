"""`review`, as a process: whom it lets in, what it serves, and what it keeps."""

import io
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

import cvi_batch
from tests.helpers import cli, encode, folder_of, leg, read_csv, tarred, wait_until, zipped
from tests.review.clinic import PATTERN, decide, legs, open_legs, photo, photos, reviewing

FULL_SIZE = leg(5).pixels.shape[1::-1]
TOKEN = "a-token-that-the-clinic-chose"


def with_metadata(mark):
    tags = Image.Exif()
    tags[0x013B] = "a private name"
    return encode(leg(5).pixels, exif=tags, comment="a private remark") + mark.encode()


def leg_of(server, patient):
    return re.search(r"/leg/\d+", server.ask(f"/?patient={patient}").text)[0]


def picture_of(server, patient, kind):
    small = re.search(r'src="([^"]+small.jpg)"', server.ask(f"/?patient={patient}").text)[1]
    return server.ask(small.replace("small", kind))


def size_of(answer):
    return Image.open(io.BytesIO(answer.data)).size


@pytest.fixture(scope="module")
def home(model, tmp_path_factory):
    """A patient for each way in which a photo can come."""
    home = tmp_path_factory.mktemp("home")
    contents = {
        "in/plain/ä [1].jpg": with_metadata("plain"),
        "in/replaced/a.jpg": with_metadata("replaced"),
        "in/a.zip": zipped({"zipped/a.jpg": with_metadata("zipped")}),
        "one.tgz": tarred({"tarred/a.jpg": with_metadata("tarred")}, "gz"),
        "far/a.jpg": with_metadata("listed"),
        "lists/m.csv": "id,path,patient\nphoto 1,../far/a.jpg,listed\n",
        "alone.jpg": with_metadata("alone"),
    }
    folder_of(home, contents)
    for source in ("in", "one.tgz", "lists/m.csv", "alone.jpg"):
        pattern = "{patient}.jpg" if source == "alone.jpg" else "{patient}/*"
        cvi_batch.score(home / source, home / "out", model=model, pattern=pattern, scheduler="sync")
    return home


@pytest.fixture(scope="module")
def server(home):
    with reviewing(home / "out") as server:
        yield server


@pytest.mark.parametrize("patient", ["plain", "zipped", "tarred", "listed", "alone"])
def test_a_photo_opens_from_its_original_without_its_metadata(server, patient):
    large, overlay = picture_of(server, patient, "large"), picture_of(server, patient, "overlay")
    assert size_of(large) == size_of(overlay) == FULL_SIZE
    assert large.data != overlay.data
    assert b"private" not in large.data + overlay.data
    assert large.headers["Cache-Control"] == "no-store"


def test_a_file_that_is_no_longer_the_graded_one_is_never_shown(server, home):
    file = home / "in/replaced/a.jpg"
    file.unlink()
    assert max(size_of(picture_of(server, "replaced", "large"))) == 224
    file.symlink_to(folder_of(home, {"someone else.jpg": photo("mild", 1)}) / "someone else.jpg")
    assert max(size_of(picture_of(server, "replaced", "large"))) == 224


def test_it_listens_on_loopback_alone(server):
    listening = [one.laddr for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert listening == [("127.0.0.1", server.port)]


def test_everything_needs_the_token(server, home):
    entry = leg_of(server, "plain")
    picture = re.search(r'src="([^"]+jpg)"', server.ask(entry).text)[1]
    for path in ("/", "/calls", "/retakes", entry, picture, picture.rpartition("/")[0], "/nothing", "/?token=%C3%A9"):
        refused = server.ask(path, Authorization="Bearer wrong")
        assert (refused.status, "plain" in refused.text, refused.headers["Set-Cookie"]) == (403, False, None)
    assert server.ask(entry, {"action": "done"}, Authorization="").status == 403
    cookie = server.ask(f"/?token={server.token}", Authorization="").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert server.ask(entry, Authorization="", Cookie=cookie.partition(";")[0]).status == 200
    assert read_csv(home / "out/decisions.csv") == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "clinic.example"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://clinic.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "image"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(server, headers):
    entry = leg_of(server, "plain")
    assert [server.ask(entry, form, **headers).status for form in (None, {"action": "done"})] == [403, 403]


def test_no_path_leads_to_a_file_and_no_odd_value_to_an_exception(server):
    entry = leg_of(server, "plain")
    for path in ("/scores.csv", "/static/app.py", "/leg/1", f"/leg/{10**50}", f"{entry}/photo/{10**50}/large.jpg"):
        assert server.ask(path).status == 404, path
    for query in ("urgency=x", "skip=-1", f"skip={10**50}", f"decided={10**50}", "patient=%27%00%ff", "worse=%27"):
        assert server.ask(f"/?{query}").status in (200, 404), query
    for form in ({"label": "purple"}, {"note": "x" * 5000}):
        assert server.ask(entry, form).status == 400


def test_search_is_exact(server):
    assert [server.ask(f"/?patient={typed}").text.count("<article") for typed in ("%20PLAIN", "plai", "%25")] == [
        1,
        0,
        0,
    ]


def test_behind_a_proxy_it_takes_that_name_and_prefix(home):
    with reviewing(home / "out", "--proxy-url", "https://clinic.example/legs", CVI_BATCH_TOKEN=TOKEN) as server:
        page = server.ask(f"/legs/?token={TOKEN}", Host="clinic.example", Authorization="")
        assert all(link.startswith("/legs/") for link in re.findall(r'(?:href|src|action)="(/[^"]*)', page.text))
        assert "Secure" in page.headers["Set-Cookie"]
        saved = server.ask("/legs" + leg_of(server, "plain"), {"note": ""}, Origin="https://clinic.example")
        assert (saved.status, saved.headers["Location"].startswith("/legs/leg/")) == (303, True)


def test_a_weak_token_or_a_taken_port_is_a_clear_error(server, home, monkeypatch):
    assert "cannot be used" in cli("review", home / "out", "--port", server.port).stderr
    monkeypatch.setenv("CVI_BATCH_TOKEN", "secret")
    assert cli("review", home / "out").exit_code == 2


def test_decisions_from_many_hands_outlive_a_kill(home, tmp_path):
    out = shutil.copytree(home / "out", tmp_path / "out")
    with reviewing(out) as first, reviewing(out) as second, ThreadPoolExecutor(8) as pool:
        entry = leg_of(first, "plain")
        answers = pool.map(lambda n: (first, second)[n % 2].ask(entry, {"note": f"note {n}"}).status, range(16))
        assert set(answers) == {303}
        assert all(f"note {n}<" in first.ask(entry).text for n in range(16))
        second.ask(entry, {"action": "done"})
        first.process.kill()
        second.process.kill()
    with reviewing(out):
        wait_until(lambda: len(read_csv(out / "decisions.csv")) == 17)
    assert legs(out)["plain"]["open"] == "false"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_amid_requests_ends_it_with_its_last_decision_in_the_lists(home, tmp_path, stop):
    out = shutil.copytree(home / "out", tmp_path / "out")
    with reviewing(out) as server, ThreadPoolExecutor(4) as pool:
        entry = leg_of(server, "plain")
        for _ in range(40):
            pool.submit(server.ask, "/")
        server.ask(entry, {"action": "done"})
        server.process.send_signal(stop)
        assert server.process.wait(30) == 0
    assert legs(out)["plain"]["open"] == "false"


def test_it_follows_the_folder_and_a_stale_page_closes_no_newer_photo(score, tmp_path):
    source, out = (
        folder_of(tmp_path / "in", photos({"A/2027-01-03/L.jpg": "mild", "B/2027-01-03/L.jpg": "mild"})),
        tmp_path / "out",
    )
    score(source, out, pattern=PATTERN)
    with reviewing(out) as server:
        entry, other = leg_of(server, "A"), leg_of(server, "B")
        as_of = re.search(r'name="as_of" value="(\d+)"', server.ask(entry).text)[1]
        score(folder_of(source, photos({"A/2027-01-04/L.jpg": "ulcer"})), out, pattern=PATTERN)
        answer = server.ask(entry, {"action": "done", "as_of": as_of})
        assert "still open" in server.ask(answer.headers["Location"]).text
        decide(out, "patient,note\nB,from a table\n")
        assert "from a table" in server.ask(other).text
        cvi_batch.forget(out, patient="B")
        assert server.ask(other).status == server.ask(other, {"note": "too late"}).status == 404
        server.ask(entry, {"note": "just before the end"})
    assert (open_legs(out), legs(out)["A left"]["decided_note"]) == ({"A left": "ulcer"}, "just before the end")
    assert server.process.returncode == 0
