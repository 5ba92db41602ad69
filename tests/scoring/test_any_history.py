"""Whatever happens to the uploads and the runs, no photo vanishes and no forgotten one comes back."""

import itertools
import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import cvi_batch
from tests.helpers import encode, leg, scores

PATIENTS = st.sampled_from(["ann", "bo", "cy"])
# One is graded and one rejected, and both are quick.
PICTURES = st.sampled_from([encode(leg(5).pixels), encode(leg().pixels[::8, ::8].copy())])


class Killed(BaseException):
    pass


class Clinic(RuleBasedStateMachine):
    def __init__(self, model, home):
        super().__init__()
        self.model = model
        self.folder = Path(tempfile.mkdtemp(dir=home))
        self.out = self.folder / "out"
        self.numbers = itertools.count(1)
        self.uploads = {}  # the SHA-256 of each image that is in the source. Its name begins with its patient
        self.published = set()  # the images that a finished run has given a row
        self.forgotten = set()  # patients

    def write(self, image, picture):
        number = next(self.numbers)
        data = picture + f"upload {number}".encode()
        (self.folder / image).write_bytes(data)
        os.utime(self.folder / image, (number, number))
        self.uploads[image] = sha256(data).hexdigest()

    def run(self):
        rows = [f"{image},{patient_of(image)}" for image in self.uploads]
        (self.folder / "list.csv").write_text("\n".join(["path,patient", *rows]))
        return cvi_batch.score(self.folder / "list.csv", self.out, model=self.model, scheduler="sync", batch_size=2)

    @rule(patient=PATIENTS, picture=PICTURES)
    def add(self, patient, picture):
        self.write(f"{patient}-{next(self.numbers)}.jpg", picture)

    @precondition(lambda self: self.uploads)
    @rule(chosen=st.data(), picture=PICTURES)
    def replace(self, chosen, picture):
        self.write(chosen.draw(st.sampled_from(list(self.uploads))), picture)

    @precondition(lambda self: self.uploads)
    @rule(chosen=st.data())
    def remove(self, chosen):
        image = chosen.draw(st.sampled_from(list(self.uploads)))
        (self.folder / image).unlink()
        del self.uploads[image]

    @precondition(lambda self: self.uploads)
    @rule()
    def score(self):
        run = self.run()
        wanted = {image: digest for image, digest in self.uploads.items() if patient_of(image) not in self.forgotten}
        assert (run.complete, run.found) == (True, len(wanted))
        assert {image: row["sha256"] for image, row in scores(self.out).items()}.items() >= wanted.items()
        self.published |= set(wanted)

    @precondition(lambda self: self.uploads)
    @rule(files_written=st.integers(0, 9))
    def kill(self, files_written):
        """A run that dies just before one of its files would have appeared."""
        with patch("os.fsync", side_effect=[None] * files_written + [Killed] * 99), suppress(Killed):
            self.run()

    @precondition(lambda self: self.published)
    @rule(chosen=st.data())
    def forget(self, chosen):
        patient = patient_of(chosen.draw(st.sampled_from(sorted(self.published))))
        cvi_batch.forget(self.out, patient=patient.upper())
        self.forgotten.add(patient)
        self.published = {image for image in self.published if patient_of(image) != patient}

    @precondition(lambda self: self.forgotten)
    @rule(chosen=st.data())
    def undo(self, chosen):
        patient = chosen.draw(st.sampled_from(sorted(self.forgotten)))
        cvi_batch.forget(self.out, patient=patient, undo=True)
        self.forgotten.remove(patient)

    @precondition(lambda self: self.published)
    @invariant()
    def no_row_vanishes(self):
        assert set(scores(self.out)) >= self.published

    @precondition(lambda self: self.forgotten)
    @invariant()
    def nothing_names_a_forgotten_patient(self):
        tables = [self.out / "current.parquet", *self.out.glob("parts/*.parquet")]
        images = {*scores(self.out), *(image for path in tables for image in pd.read_parquet(path).image)}
        assert self.forgotten.isdisjoint(map(patient_of, images))
        assert not any(f"Patient {patient}" in (self.out / "report.html").read_text() for patient in self.forgotten)


def patient_of(image):
    return image.split("-")[0]


def test_any_history_of_uploads_runs_kills_and_requests(model, tmp_path):
    run_state_machine_as_test(
        lambda: Clinic(model, tmp_path), settings=settings(max_examples=30, stateful_step_count=30)
    )
