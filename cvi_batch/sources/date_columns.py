"""A column of dates, from a manifest or from paths. One date such as 25/04/2027 settles the order of them all."""

from dataclasses import dataclass, field, replace

from cvi_batch.dates import Order, is_blank, read_date
from cvi_batch.errors import InputError
from cvi_batch.sources.entries import Problem
from cvi_batch.sources.items import Item

SETTLE_IT = (
    'Say which with --dates day-first or --dates month-first (in a job file, dates = "day-first"), '
    "or write them as 2027-04-03."
)


@dataclass
class DateColumn:
    name: str  # of the manifest or the source
    given: Order | None
    proofs: dict[Order, str] = field(default_factory=dict)  # the first date that can only be in each order
    ambiguous: str = ""  # the first that can be in either
    first_unreadable: str = ""
    unreadable: int = 0

    def add(self, text: str, place: str) -> None:
        written = read_date(text)
        if written.only_order:
            self.proofs.setdefault(written.only_order, f"'{text}' in {place}")
        elif written.is_ambiguous:
            self.ambiguous = self.ambiguous or f"'{text}' in {place}"
        elif not written.is_a_date and not is_blank(text):
            self.unreadable += 1
            self.first_unreadable = self.first_unreadable or f"'{text[:40]}' in {place}"

    @property
    def order(self) -> Order | None:
        return self.given or (next(iter(self.proofs)) if len(self.proofs) == 1 else None)

    def check(self) -> None:
        """Once all are added. The order matters only if some date can be read both ways."""
        if not self.ambiguous or (self.order and self.proofs.keys() <= {self.order}):
            return
        doubt = f"Some dates in {self.name} can be read two ways, such as {self.ambiguous}."
        if not self.proofs:
            raise InputError(f"{doubt} {SETTLE_IT}")
        clashes = [f"{proof} is {order}" for order, proof in self.proofs.items()]
        clashes += [f"you gave {self.given}"] if self.given else []
        raise InputError(f"{doubt} But {', and '.join(clashes)}. Use one order, or write them as 2027-04-03.")

    def problems(self) -> list[Problem]:
        """A slip in one date must not keep a night's ulcers waiting."""
        if not self.unreadable:
            return []
        slips = f"{self.unreadable} of the dates in {self.name} cannot be read, such as {self.first_unreadable}."
        return [Problem(f"{slips} Those photos count as taken on the day they were first seen.")]

    def dated(self, item: Item, text: str) -> Item:
        return replace(item, taken=read_date(text).day(self.order))
