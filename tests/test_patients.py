"""Who a patient is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.patients import folded, patient_key, patient_of, side_of


@pytest.mark.parametrize("spelling", ["ZOË 7", " zoe\u0308 7\t", "Zoë\xa07", "\uff3aoë \uff17", "\u200eZoë  7"])
def test_one_patient_has_one_key(spelling):
    assert patient_key(spelling) == patient_key("Zoë 7") != patient_key("Zoe 7")


def test_an_id_means_a_patient_only_within_its_site():
    assert patient_key("7", "North ") == patient_key("7", "NORTH") != patient_key("7", "South") != patient_key("7")
    assert patient_key("7") != patient_key("007")
    assert patient_key(" ", "North") is None


@given(st.text())
def test_folding_twice_changes_nothing(text):
    assert folded(folded(text)) == folded(text)


USUAL = ["Patient", "patient_id", "subject_id", "Subject", "USUBJID", "MRN", "NHS number", "Participant ID", "pt_id"]


@pytest.mark.parametrize("heading", [*USUAL, "Patient name", "case-id", "Hospital No.", "id_patient", "person"])
def test_a_usual_heading_names_the_patient(heading):
    assert patient_of({"path": "a.jpg", heading: "A7", "Site": "North"}) == patient_key("a7", "north")


@pytest.mark.parametrize("heading", ["id", "patient_age", "case", "Patient notes", "clinician"])
def test_another_heading_does_not(heading):
    assert patient_of({"path": "a.jpg", heading: "A7"}) is None


def test_an_id_outranks_a_name_which_two_people_can_share():
    assert patient_of({"patient name": "Ann Lee", "mrn": "7"}) == patient_key("7")


@pytest.mark.parametrize("written", ["left", "L", "Lt.", " LEFT leg (2)", "LeftLeg", "left_2", "links", "IMG left r2"])
def test_a_side_is_read_as_people_write_it(written):
    assert side_of({"side": written}) == side_of({"Laterality": written}) == "left"


def test_a_side_that_is_not_plain_is_never_guessed():
    sides = [side_of({"side": written}) for written in ("R", "Both", "left and right", "n/a", "")]
    assert sides == ["right", "both", "left and right", "", ""]
    assert side_of({"leg": "swollen"}) == ""
