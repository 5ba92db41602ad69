"""The command line."""

import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.cli import _pairs
from cvi_batch.storage.locks import locked
from cvi_batch.storage.model import load_model
from tests.helpers import cli, folder_of, uploads

WORDS = st.from_regex(r"[a-e][a-z+-]{0,8}", fullmatch=True)


@given(st.integers() | st.booleans() | st.floats(allow_nan=False) | WORDS | st.lists(st.integers() | WORDS, min_size=2))
def test_a_value_on_the_command_line_comes_back_as_it_was_typed(value):
    typed = ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()
    assert _pairs([f"key = {typed}"]) == {"key": value}


def test_settings_are_parsed_and_a_misspelt_one_names_the_nearest(store, tmp_path):
    given = ["--set", "scales=50,25", "--set", "selection=false", "--set", "strategy=one-vs-all"]
    assert cli("train", store, "--out", tmp_path / "m", *given).exit_code == 0
    method = load_model(tmp_path / "m").method
    assert (method.scales, method.selection, method.strategy) == ((25, 50), False, "one-vs-all")
    result = cli("train", store, "--out", tmp_path / "n", "--set", "selektion=false")
    assert (result.exit_code, "nearest is 'selection'" in result.output) == (2, True)


def test_exit_codes_tell_complete_from_incomplete_from_busy(model, tmp_path):
    source = folder_of(tmp_path / "in", uploads(1) | {"bad.jpg": b"?"})
    command = "score", source, "--out", tmp_path / "out", "--model", model, "--scheduler", "sync"
    assert cli(*command).exit_code == 0
    with locked(str(tmp_path / "out")):
        assert cli(*command).exit_code == 75
    (source / "link.jpg").symlink_to(tmp_path / "nowhere")
    assert cli(*command).exit_code == 3


def test_help_imports_nothing_heavy():
    code = "import sys, cvi_batch.cli; print({'numpy', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_scoring_loads_neither_xarray_nor_scikit_learn(model, tmp_path):
    code = f"""
import sys, cvi_batch
cvi_batch.score("in", "out", model={str(model)!r}, scheduler="sync")
print({{"xarray", "zarr", "sklearn", "distributed"}} & set(sys.modules))"""
    folder_of(tmp_path / "in", uploads(1))
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"
