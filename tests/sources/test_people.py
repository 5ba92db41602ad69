"""A folder of outlined people."""

import numpy as np
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.clinical import Surface
from cvi_batch.sources.people import PeopleFolder
from tests.helpers import drawn_people, encode, folder_of


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return PeopleFolder.at(str(drawn_people(tmp_path_factory.mktemp("people"))))


def test_clothing_below_the_knee_is_legwear(people):
    in_trousers = people[len(people) - 1].surfaces
    assert (in_trousers[300, 200], in_trousers[650, 165]) == (Surface.CLOTHING, Surface.LEGWEAR)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"photos/new.jpg": b""}, "photos/new.jpg has no parts/new.png"),
        ({"photos/0.jpg": b"?"}, "0.jpg.*not a photo"),
        ({"parts/0.png": b"?"}, "0.jpg.*cannot be used"),
        ({"parts/0.png": encode(np.full((800, 400), 255, np.uint8), "PNG")}, "numbers from 0 to 6"),
        ({"parts/0.png": encode(np.ones((400, 400), np.uint8), "PNG")}, "not the photo's shape"),
    ],
)
def test_a_bad_folder_of_people_is_an_error_that_names_the_file(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        PeopleFolder.at(str(folder_of(drawn_people(tmp_path), files)))[0]


@pytest.mark.parametrize(("method", "cause"), [("deep-semantic", "has no people"), ("semantic", "composes none")])
def test_people_that_would_not_be_used_are_an_error(drawn, tmp_path, method, cause):
    with pytest.raises(InputError, match=cause):
        cvi_batch.extract(drawn, tmp_path / "store", method=method, people=tmp_path)


def test_replacing_a_picture_makes_other_people_but_moving_the_folder_does_not(tmp_path):
    before = PeopleFolder.at(str(drawn_people(tmp_path / "here"))).digest()
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert PeopleFolder.at(str(moved)).digest() == before
    first, second = sorted((moved / "photos").iterdir())[:2]
    first.write_bytes(second.read_bytes())
    assert PeopleFolder.at(str(moved)).digest() != before
