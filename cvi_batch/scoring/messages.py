"""Tell people of an ulcer or a failed night, through Apprise. An address is a secret, and is never shown or kept."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cvi_batch.dates import time_in_words
from cvi_batch.errors import InputError
from cvi_batch.methods.base import as_list
from cvi_batch.review.journal import Night, Outcome
from cvi_batch.storage.hashes import digest
from cvi_batch.waiting import Stalled, within

LONGEST_WAIT = 60  # seconds, for one message
MOST_NIGHTS, MOST_LEGS = 10, 30  # that one message spells out
OUTCOMES = {
    Outcome.COMPLETE: "finished",
    Outcome.INCOMPLETE: "finished with a problem, so photos may be missing",
    Outcome.FAILED: "failed, so photos may be waiting",
}
Occasion = Literal["ulcer", "failure", "always"]


class Recipient(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    url: str = Field(min_length=1, repr=False)
    on: Annotated[list[Occasion], BeforeValidator(as_list), Field(min_length=1)] = ["ulcer", "failure"]
    patients: bool = False  # whether to name those with a new ulcer

    @property
    def name(self) -> str:
        return f"{digest(self.url) % 2**24:06x}"  # too short to test guesses of a password against

    def wants(self, night: Night) -> bool:
        """A forgotten patient's photo is not graded, so it may be of an ulcer."""
        may_have_ulcer = night.new.get("ulcer") or night.raised_to_ulcer or night.from_forgotten_patients
        occasions = {"always": True, "failure": night.went_wrong, "ulcer": bool(may_have_ulcer)}
        return any(occasions[occasion] for occasion in self.on)

    def is_valid(self) -> bool:
        return bool(self._service())

    def tell(self, nights: Sequence[Night], legs: Sequence[str]) -> bool:
        """Whether the message went. `legs` are those with a new ulcer."""
        body = [*map(_in_words, nights[-MOST_NIGHTS:])]
        if len(nights) > MOST_NIGHTS:
            body.insert(0, f"{len(nights) - MOST_NIGHTS} earlier runs could not be reported either.")
        if self.patients and legs:
            body.append(f"Suspected ulcers: {'; '.join(legs[:MOST_LEGS])}{' and more' * (len(legs) > MOST_LEGS)}.")
        is_bad_news = _ulcers(nights) or any(night.went_wrong for night in nights)
        kind = "warning" if is_bad_news else "info"
        send = partial(self._service().notify, "\n".join(body), _title(nights), kind, body_format="text")
        try:
            return bool(within(LONGEST_WAIT, send))
        except Stalled:
            return False

    def _service(self) -> Any:
        from apprise import Apprise  # which is slow to import

        return Apprise(self.url)


def recipients_of(notify: Sequence[Mapping[str, Any]]) -> list[Recipient]:
    try:
        return [Recipient.model_validate(one) for one in as_list(notify)]
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"notify {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None


def new_in_words(new: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {urgency}" for urgency, count in new.items())


def _ulcers(nights: Sequence[Night]) -> int:
    return sum(night.new.get("ulcer", 0) + night.raised_to_ulcer for night in nights)


def _title(nights: Sequence[Night]) -> str:
    news = [f"{_ulcers(nights)} photo(s) with a suspected ulcer"] if _ulcers(nights) else []
    outcomes = Counter(night.outcome for night in nights)
    if outcomes[Outcome.FAILED] or outcomes[Outcome.INCOMPLETE]:
        news.append("a run failed" if outcomes[Outcome.FAILED] else "a run had a problem")
    return f"cvi-batch: {', and '.join(news) or 'the run finished'}"


def _in_words(night: Night) -> str:
    """Counts alone. An error's own words can name a file, and so a patient."""
    site = f" for {night.site}" if night.site else ""
    lines = [f"The run of {time_in_words(night.started)}{site} {OUTCOMES[Outcome(night.outcome)]}."]
    if night.new:
        lines.append(f"New photos: {new_in_words(night.new)}.")
    if night.raised_to_ulcer:
        lines.append(f"{night.raised_to_ulcer} older photo(s) now show a suspected ulcer.")
    if night.from_forgotten_patients:
        lines.append(f"{night.from_forgotten_patients} new photo(s) from forgotten patients were not graded.")
    if night.problems or night.warnings:
        lines.append(f"run.json has {night.problems} problem(s) and {night.warnings} warning(s).")
    return " ".join(lines)
