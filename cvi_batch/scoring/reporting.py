"""A run reports itself: in the journal, the lists, messages, metrics and `run.json`, whether it ends well or not.

What is owed is written down before it is done. So a kill can repeat a message, and cannot lose one.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from cvi_batch.clinical import Urgency
from cvi_batch.dates import time_in_words, timestamp
from cvi_batch.errors import Damaged, Expected
from cvi_batch.redaction import as_one_line, logger
from cvi_batch.review.entries import open_counts
from cvi_batch.review.journal import Journal, Night, Outcome
from cvi_batch.review.lists import publish_lists
from cvi_batch.review.news import news, with_new_ulcers
from cvi_batch.review.worklist import Worklist
from cvi_batch.scoring.accounts import Run, failed_run
from cvi_batch.scoring.drift import drift
from cvi_batch.scoring.messages import Recipient
from cvi_batch.scoring.metrics import metrics
from cvi_batch.scoring.publish import write_new_photos, write_scores
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.locks import locked
from cvi_batch.storage.pictures import Pictures
from cvi_batch.storage.results import Results, run_number
from cvi_batch.storage.systems import is_remote

UNUSED = {".lock", ".shared", "worklist", "decisions", "run.json", "metrics.prom"}  # all that a folder with no row has

log = logger(__name__)


@dataclass
class Reporter:
    """The caller of `begin` and `publish` holds the folder's lock."""

    results: Results
    source: str
    site: str = ""
    recipients: Sequence[Recipient] = ()
    metrics_file: files.PathLike | None = None
    journal: Journal = field(init=False)
    night: Night = field(init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.night = Night(digest(self.source), self.site, started=timestamp())

    def begin(self) -> None:
        """From here on, a kill leaves a trace."""
        self._open_journal()
        self.journal.save(self.results)

    def publish(self, run: Run) -> Run:
        """Write everything but `run.json`. Returns what that is to hold."""
        with closing(Worklist(self.results)) as worklist:
            run = self._announce(run, worklist)
            write_scores(worklist)
            for night in (night for night in self.journal.nights if night.owes_csv):
                write_new_photos(worklist, night)
                night.owes_csv = False
            self.journal.save(self.results)
            publish_lists(worklist, self.journal, asdict(run))
            Pictures(self.results.url).keep_only(worklist.distinct("part"))
            with worklist.decisions.lock():
                worklist.decisions.pack()
            names_them = any(recipient.patients for recipient in self.recipients)
            run = self._with_problems(
                run, self._send(with_new_ulcers(worklist, self.night.since) if names_them else [])
            )
            run = self._with_problems(run, self._write_metrics(open_counts(worklist)))
        self.journal.save(self.results)
        return run

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            with files.storage_errors():
                yield
        except BaseException as error:
            self._fail(error)
            raise

    def _fail(self, error: BaseException) -> None:
        """As far as it can be recorded. Where it cannot, people are still told."""
        self.night.outcome, self.night.problems = Outcome.FAILED, 1
        try:
            if self._has_a_folder():
                with locked(self.results.url):
                    self._record_failure(error)
                return
        except Exception as second:
            log.warning("The failure could not be recorded in the folder of scores: %s", second)
        self.journal = Journal(0, [self.night])
        self._owe_messages(self.night)
        for problem in self._send([]) + (self._write_metrics({}, in_folder=False) if self.metrics_file else []):
            log.warning("%s", problem)

    def _has_a_folder(self) -> bool:
        """A slip in `--out` must leave no files in some other folder, and none in a later release's."""
        if self.results.exists():
            with suppress(Damaged):
                self.results.format_version()
            return True
        return files.kind(self.results.url) == "directory" and set(files.names_in(self.results.url)) <= UNUSED

    def _record_failure(self, error: BaseException) -> None:
        self._open_journal()
        self.journal.announced = max(self.journal.announced, run_number(self.night.run_id))
        self._owe_messages(self.night)
        self.journal.save(self.results)
        run = failed_run(self.source, error, self.night.started, self.results.last_run())
        self.results.note_run(asdict(run))
        for problem in self._send([]):
            log.warning("%s", problem)
        self.journal.save(self.results)
        open_legs: dict[Urgency | None, int] = {}
        with suppress(Expected, OSError), closing(Worklist(self.results)) as worklist:
            open_legs = open_counts(worklist)
            publish_lists(worklist)  # so that the report says so
        self._write_metrics(open_legs)

    def _open_journal(self) -> None:
        """With this run as its last night. Any other that is still running there was killed."""
        self.journal = Journal.at(self.results)
        earlier = [night for night in self.journal.nights if night.name != self.night.name]
        for night in (night for night in earlier if night.outcome == Outcome.RUNNING):
            night.outcome = Outcome.FAILED
            self._owe_messages(night)
            self.warnings.append(f"The run of {time_in_words(night.started)} never ended. This one has taken it up.")
        self.journal.nights = [*earlier, self.night]

    def _announce(self, run: Run, worklist: Worklist) -> Run:
        night, journal = self.night, self.journal
        found = news(worklist, journal.announced)
        night.run_id, night.finished, night.since = run.run_id, run.finished, journal.announced
        night.new, night.raised_to_ulcer = found.by_urgency, found.raised_to_ulcer
        night.from_forgotten_patients, night.owes_csv = run.from_forgotten_patients, True
        warnings = [*self.warnings, *run.warnings, *drift(night, journal.nights[:-1])]
        if found.mixed_up:
            warnings.append(f"{found.mixed_up} new photo(s) came under two patients. See shared_photo in legs.csv.")
        if found.raised_to_ulcer:
            warnings.append(f"{found.raised_to_ulcer} older photo(s) now show a suspected ulcer.")
        night.warnings = len(warnings)
        invalid = [number for number, recipient in enumerate(self.recipients, 1) if not recipient.is_valid()]
        problems = [*worklist.problems, *(f"Apprise does not know the url of notify {number}." for number in invalid)]
        run = self._with_problems(replace(run, started=night.started, new=night.new, warnings=warnings), problems)
        self._owe_messages(night)
        journal.announced = run_number(run.run_id)
        journal.save(self.results)
        return run

    def _with_problems(self, run: Run, problems: list[str]) -> Run:
        run = replace(run, problems=[*run.problems, *map(as_one_line, problems)])
        outcome = Outcome.FAILED if run.error else Outcome.COMPLETE if run.complete else Outcome.INCOMPLETE
        self.night.outcome, self.night.problems = outcome, len(run.problems)
        return replace(run, outcome=outcome)

    def _owe_messages(self, night: Night) -> None:
        wanted = {recipient.name for recipient in self.recipients if recipient.wants(night)}
        night.owes_message = sorted(wanted.union(night.owes_message))

    def _send(self, legs: list[str]) -> list[str]:
        """All that is owed, in one message to each. Returns any problems."""
        problems = []
        for number, recipient in enumerate(self.recipients, 1):
            nights = [night for night in self.journal.nights if recipient.name in night.owes_message]
            if nights and recipient.tell(nights, legs):
                for night in nights:
                    night.owes_message.remove(recipient.name)
            elif nights:
                problems.append(f"The message to notify {number} could not be sent. The next run will try again.")
        return problems

    def _write_metrics(self, open_legs: dict[Urgency | None, int], in_folder: bool = True) -> list[str]:
        """Returns any problems."""
        text = metrics(files.shown(self.results.url), self.journal, open_legs)
        if in_folder:
            files.write(f"{self.results.url}/metrics.prom", text)
        if self.metrics_file:
            try:
                url = files.url_of(self.metrics_file)
                files.write(url, text)
                if not is_remote(url):
                    Path(url).chmod(0o644)  # node_exporter has an account of its own
            except (OSError, Expected) as error:
                return [f"The metrics could not be written: {error}"]
        return []
