"""The pages of `review`. All that a page shows is in its address, so it survives a reload."""

import re
from itertools import chain
from typing import Any
from urllib.parse import unquote

from flask import Blueprint, Flask, Response, abort, current_app, g, redirect, request, url_for
from werkzeug.exceptions import HTTPException
from werkzeug.routing import IntegerConverter, Map

from cvi_batch.clinical import Urgency
from cvi_batch.errors import Expected, InputError
from cvi_batch.patients import plain_heading
from cvi_batch.report.pages import render
from cvi_batch.review import entries
from cvi_batch.review.alerts import standing
from cvi_batch.review.deciding import LONGEST, Asked, grade_named, grades_of
from cvi_batch.review.desk import Desk
from cvi_batch.review.entries import Entry, Photo
from cvi_batch.review.guard import Guard
from cvi_batch.review.journal import Journal
from cvi_batch.review.showing import kept_pictures, picture_of
from cvi_batch.review.worklist import RANKS

IN_A_BLOCK, ON_A_PAGE, ON_PAPER = 15, 50, 100  # entries: of each block among others, of one alone, and of a table
VIEW = ("urgency", "show", "patient", "skip", "worse")  # what says which list a person came from
CONTACT = re.compile(r".*(phone|mobile|telefon).*|tel|(patient|full|first|last|sur)?name")  # plain headings
NOTE = re.compile(r".*(note|comment|remark|symptom|complaint)s?")
DONE = {"done": True, "reopen": False}

pages = Blueprint("pages", __name__)


class _Hash(IntegerConverter):
    def __init__(self, urls: Map) -> None:
        super().__init__(urls, max=2**63 - 1)


def make_app(desk: Desk, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["desk"] = desk
    app.url_map.converters["hash"] = _Hash
    guard.protect(app)
    app.register_blueprint(pages)
    return app


@pages.before_request
def _fresh_worklist() -> None:
    g.worklist = current_app.extensions["desk"].worklist()


@pages.get("/")
def worklist() -> str:
    show, urgency, patient = (request.args.get(name, "") for name in ("show", "urgency", "patient"))
    new_after = _journal().new_after()
    found, blocks = [], []
    if patient.strip():
        found = entries.of_patient(g.worklist, patient)
    elif show == "done":
        found = entries.last_done(g.worklist, ON_A_PAGE, _skip())
    else:
        conditions = [f"arrival > {new_after}" if show == "new" else "true"]
        if urgency:
            conditions.append(f"rank = {_rank(urgency)}")
        if "worse" in request.args:
            conditions.append(f"is_worse = {request.args['worse'] == 'yes'}")
        most = ON_A_PAGE if urgency else IN_A_BLOCK
        blocks = entries.blocks(g.worklist, " AND ".join(conditions), most, ON_A_PAGE, new_after, _skip())
    decided = request.args.get("decided", type=_as_hash)
    return _page(
        "list",
        blocks=blocks,
        found=found,
        notes=_cells(NOTE, [entry.photo for entry in chain(found, *(block.entries for block in blocks))]),
        has_more=show == "done" and len(found) == ON_A_PAGE,
        skip=_skip(),
        counts=entries.open_counts(g.worklist),
        new_counts=entries.open_counts(g.worklist, new_after),
        decided=entries.of_leg(g.worklist, decided) if decided is not None else None,
    )


@pages.get("/retakes")
def retakes() -> str:
    return _table("retakes", "retake IS NOT NULL")


@pages.get("/calls")
def calls() -> str:
    return _table("calls", f"(rank <= {_rank(Urgency.RETAKE)} OR is_worse)")


def _table(page: str, condition: str) -> str:
    blocks = entries.blocks(g.worklist, condition, ON_PAPER, ON_PAPER, 0, _skip())
    contacts = _cells(CONTACT, [entry.who for block in blocks for entry in block.entries])
    return _page(page, blocks=blocks, contacts=contacts, skip=_skip(), step=ON_PAPER)


def _cells(headings: re.Pattern[str], photos: list[Photo]) -> dict[Photo, list[str]]:
    """What each photo's row of its manifest has under such headings."""
    wanted = [name for name in g.worklist.results.header().inputs if headings.fullmatch(plain_heading(name))]
    rows = entries.whole_rows(g.worklist, photos if wanted else [])
    return {photo: [*filter(None, map(row["columns"].get, wanted))] for photo, row in rows.items()}


@pages.get("/leg/<hash:leg>")
def leg(leg: int) -> str:
    entry, visits = _entry(leg), entries.visits_of(g.worklist, leg)
    rows = entries.whole_rows(g.worklist, [entry.who, *(photo for visit in visits for photo in visit.photos)])
    others = [other for other in entries.of_patient(g.worklist, entry.who.patient) if other.leg != leg]
    return _page(
        "leg",
        entry=entry,
        visits=visits,
        rows=rows,
        others=[other for other in others if other.who.site == entry.who.site],
        sharers=entries.sharing_a_photo(g.worklist, leg),
        grades=grades_of(g.worklist),
        longest=LONGEST,
    )


@pages.post("/leg/<hash:leg>")
def decide(leg: int) -> Any:
    form = request.form
    _entry(leg)
    label = grade_named(form["label"], grades_of(g.worklist)) if form.get("label") else None
    asked = Asked(
        leg,
        DONE.get(form.get("action", "")),
        label,
        note=form.get("note", "").replace("\r\n", "\n").strip() or None,
        by=unquote(request.cookies.get("by", "")).strip()[: LONGEST["by"]] or None,
        content=form.get("photo", type=_as_hash),
        as_of=min(abs(form.get("as_of", g.worklist.last_run, type=int)), g.worklist.last_run),
    )
    if asked.content is not None:
        _sightings(leg, asked.content)
    if not asked.is_empty:
        current_app.extensions["desk"].decide([asked])
    if asked.done and not _entry(leg).is_open:
        return redirect(link("worklist", decided=leg, _anchor=form.get("next") or None), 303)
    return redirect(link("leg", leg=leg, said="newer" if asked.done else None if asked.is_empty else "saved"), 303)


@pages.get("/leg/<hash:leg>/photo/<hash:content>")
def photo(leg: int, content: int) -> str:
    visits = entries.visits_of(g.worklist, leg)
    every = [(visit, photo) for visit in visits for photo in visit.photos]
    place = next((place for place, (_, photo) in enumerate(every) if photo.content == content), None)
    if place is None:
        abort(404)
    has_overlay = bool(kept_pictures(g.worklist, _sightings(leg, content)).get("overlay"))
    return _page("photo", entry=_entry(leg), every=every, place=place, has_overlay=has_overlay)


@pages.get("/leg/<hash:leg>/photo/<hash:content>/<any(small, medium, large, overlay):kind>.jpg")
def picture(leg: int, content: int, kind: str) -> Response:
    if jpeg := picture_of(g.worklist, _sightings(leg, content), kind):
        return Response(jpeg, mimetype="image/jpeg")
    return Response(render("worklist/no_picture"), mimetype="image/svg+xml")


@pages.app_errorhandler(HTTPException)
def _refusal(error: HTTPException) -> tuple[str, int]:
    words = {404: "That is not on the list. It may have been removed.", 500: "Something went wrong. Please try again."}
    return _message(words.get(error.code or 500) or error.description), error.code or 500


@pages.app_errorhandler(Expected)
@pages.app_errorhandler(OSError)
def _trouble(error: Exception) -> tuple[str, int]:
    is_the_forms_fault = request.method == "POST" and type(error) is InputError
    words = "The list cannot be reached just now. Try again in a minute, and tell whoever looks after it if it lasts."
    return _message(str(error) if is_the_forms_fault else words, str(error)), 400 if is_the_forms_fault else 503


def _message(words: str | None, details: str = "") -> str:
    """With any note that was being sent, so that it need not be typed again."""
    is_let_in = g.get("is_let_in", False)
    note = request.form.get("note", "") if is_let_in and request.method == "POST" else None
    return render("worklist/message", words=words, details=details, note=note, home=is_let_in and link("worklist"))


def link(page: str, **values: Any) -> str:
    """To a page, with the way back to the list that a person came from. None drops a value."""
    view: dict[str, Any] = {name: request.args[name] for name in VIEW if request.args.get(name)}
    return url_for(f"pages.{page}", **view | values)


def _page(name: str, **values: Any) -> str:
    journal = _journal()
    return render(
        f"worklist/{name}",
        standing=standing(journal, g.worklist.results.last_run(), g.worklist.problems),
        new_after=journal.new_after(),
        as_of=g.worklist.last_run,
        args=request.args,
        nonce=g.nonce,
        link=link,
        url_for=url_for,
        **values,
    )


def _journal() -> Journal:
    if "journal" not in g:
        g.journal = Journal.at(g.worklist.results)
    return g.journal


def _entry(leg: int) -> Entry:
    return entries.of_leg(g.worklist, leg) or abort(404)


def _sightings(leg: int, content: int) -> list[Photo]:
    return entries.sightings_of(g.worklist, leg, content) or abort(404)


def _rank(urgency: str) -> int:
    names = [rank or "none" for rank in RANKS]
    return names.index(urgency) if urgency in names else abort(404)


def _as_hash(text: str) -> int:
    return int(text) % 2**63


def _skip() -> int:
    return min(max(request.args.get("skip", 0, type=int), 0), 2**31)
