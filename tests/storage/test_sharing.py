"""An output is its owner's alone, until it is shared with a group."""

import os

import pytest

import cvi_batch
from tests.helpers import folder_of
from tests.review.clinic import decide, photos

GROUP = 54321 if os.geteuid() == 0 else os.getgroups()[-1]


def access(out):
    """The rights of the group and of others, apart for folders and files."""
    paths = [path for path in (out, *out.rglob("*")) if not path.name.startswith(".")]
    return {(path.is_dir(), path.stat().st_mode & 0o077) for path in paths}, {path.stat().st_gid for path in paths}


def test_one_setting_shares_all_that_is_there_and_all_that_comes_and_leaving_it_out_ends_that(score, tmp_path):
    source, out = folder_of(tmp_path / "in", photos({"a.jpg": "mild"})), tmp_path / "out"
    private, shared = {(True, 0), (False, 0)}, ({(True, 0o050), (False, 0o040)}, {GROUP})
    score(source, out)
    assert access(out)[0] == private
    score(folder_of(source, photos({"b.jpg": "ulcer"})), out, group=str(GROUP), scheduler="local", workers=1)
    decide(out, "image,done\na.jpg,yes\n")
    cvi_batch.forget(out, image="b.jpg")
    assert access(out) == shared
    assert {lock.stat().st_mode & 0o077 for lock in out.rglob(".lock")} == {0}
    score(source, out)
    assert access(out)[0] == private


def test_a_new_folder_is_shared_from_its_first_night(score, tmp_path):
    score(folder_of(tmp_path / "in", photos({"a.jpg": "mild"})), tmp_path / "out", group=str(GROUP))
    assert access(tmp_path / "out") == ({(True, 0o050), (False, 0o040)}, {GROUP})


def test_a_group_that_cannot_be_had_is_a_clear_error(score, tmp_path):
    source = folder_of(tmp_path / "in", photos({"a.jpg": "mild"}))
    for out, group, cause in ((tmp_path / "out", "no such", "no group"), ("memory://out", str(GROUP), "local folder")):
        with pytest.raises(cvi_batch.InputError, match=cause):
            score(source, out, group=group)
