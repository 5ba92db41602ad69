"""The text that is hashed is part of the formats."""

from enum import StrEnum
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.sources.annotations import PaintedMask, Region, Regions
from cvi_batch.sources.items import File, Item
from cvi_batch.storage.hashes import digest, spelt

TEXT = st.text(st.characters() | st.sampled_from("'\"\\\n\x7f"))
PLAIN = TEXT | st.integers() | st.floats() | st.booleans() | st.none()


@given(st.recursive(PLAIN, lambda parts: st.lists(parts) | st.lists(parts).map(tuple)))
def test_plain_values_are_spelt_as_the_first_release_spelt_them(value):
    assert spelt(value) == ascii(value)


def test_an_enum_is_spelt_as_its_value_and_an_unknown_type_is_refused():
    assert digest(StrEnum("Colour", ["red"]).red) == digest("red")
    with pytest.raises(TypeError, match="no fixed spelling"):
        digest(Path("a"))


def test_stamps_are_those_that_the_first_release_gave():
    regions = Regions((250, 700), (Region(3, "polygon", (0.1, 0.25, 1.0, 0.0)), Region(5, "coco runs", "X134O1")))
    raters = PaintedMask(File("/m.png", "3-4", 3)), regions
    item = Item("é's.jpg", File("/a.jpg", "1-2", 1), "mild", raters=raters, columns=(("patient", "7"),))
    assert (item.key("/in"), item.stamp("/in"), item.store_stamp()) == (
        6193770468090122112,
        8719307638186417118,
        "1722556f874e8950",
    )
