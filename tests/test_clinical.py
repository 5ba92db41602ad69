"""The clinic's words."""

import re

import pytest

from cvi_batch.clinical import Reason, urgency
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (("scored", None, "severe", "ulcer"), "ulcer"),
        (("review", "possible_ulcer", "mild", "normal"), "ulcer"),
        (("review", "tattoo", "severe", "pigmentation"), "severe"),
        (("review", "tattoo", "mild", "normal"), "review"),
        (("failed", "crashed", None, None), "review"),
        (("rejected", "covered_leg", None, None), "retake"),
        (("scored", None, "moderate", "varicose"), "moderate"),
        (("scored", None, "mild", None), "mild"),
        (("scored", None, "chest", None), None),
    ],
)
def test_urgency(row, expected):
    assert urgency(*row) == expected


def test_the_manual_lists_each_reason_under_its_status():
    table = (ROOT / "docs/outputs.md").read_text().split("### Reasons")[1].split("###")[0]
    listed, status = {}, ""
    for first, reasons in re.findall(r"^\|(.*?)\|(.*?)\|", table, re.MULTILINE)[2:]:
        status = first.strip(" `") or status
        listed |= dict.fromkeys(re.findall(r"`(\w+)`", reasons), status)
    assert listed == {reason: reason.status for reason in Reason if reason is not Reason.FORGOTTEN}
