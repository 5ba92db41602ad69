import doctest
import inspect
import re
import runpy
import shlex
import shutil

import pytest
import typer

import cvi_batch
from cvi_batch import methods
from cvi_batch.cli import app
from cvi_batch.job import read_job
from cvi_batch.storage.model import Model
from tests.helpers import QUICK, ROOT, cli, folder_of, scores, uploads

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("cvi_batch/models/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [
        words[1:] for line in lines if (words := shlex.split(line, comments=True)) and words[0].endswith("cvi-batch")
    ]


def test_the_settings_page_is_what_the_code_says():
    assert runpy.run_path(ROOT / "docs/make_settings.py")["page"]() == (ROOT / "docs/settings.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_jobs_parse(page, tmp_path):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    for name, *arguments in commands(page):
        typer.main.get_command(app).commands[name].make_context(name, arguments)
    for job in blocks(page, "toml"):
        read_job(folder_of(tmp_path, {"job.toml": job}) / "job.toml")


def test_the_guide_runs_from_top_to_bottom(backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder_of(tmp_path / "photos", uploads(2))
    guide = ROOT / "docs/commands.md"
    assert len(commands(guide)) > 8
    for command in commands(guide):
        on_sync = ["--scheduler", "sync"] if command[0] in ("extract", "evaluate", "score", "compare") else []
        assert cli(*command, *on_sync).exit_code == 0, command
    for script in (*blocks(guide, "python"), blocks(ROOT / "docs/python.md", "python")[-1]):
        exec(script, {"cvi_batch": cvi_batch})


@pytest.fixture(scope="module")
def examples_folder(tmp_path_factory):
    """What the examples in docstrings take to be there."""
    folder = tmp_path_factory.mktemp("examples")
    drawn = cvi_batch.draw(folder / "drawn", per_band=4)
    cvi_batch.extract(
        drawn, folder / "features.zarr", method="semantic", settings=QUICK | {"scales": 50}, scheduler="sync"
    )
    cvi_batch.train(folder / "features.zarr", folder / "model.safetensors")
    return folder


PUBLIC = [getattr(cvi_batch, name) for name in cvi_batch.__all__ if name not in ("InputError", "Unavailable")]


@pytest.mark.parametrize("public", [*PUBLIC, Model.grade], ids=lambda public: public.__name__)
def test_a_public_docstring_has_every_parameter_and_an_example_that_is_true(
    public, examples_folder, tmp_path, monkeypatch
):
    text = inspect.getdoc(public)
    described = {name for line in text.splitlines() if re.fullmatch(r"\w+(, \w+)*", line) for name in line.split(", ")}
    assert described >= set(inspect.signature(public).parameters) - {"self"}
    monkeypatch.chdir(shutil.copytree(examples_folder, tmp_path / "here"))
    example = doctest.DocTestParser().get_doctest(text, {"cvi_batch": cvi_batch, public.__name__: public}, "", None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)


def test_the_recipe_for_a_new_method_gives_one_that_every_command_takes(drawn, tmp_path, monkeypatch):
    (source,) = blocks(ROOT / "docs/architecture.md", "python")[-1:]
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(folder_of(tmp_path / "new", {"tint.py": source}))])
    monkeypatch.setitem(methods.METHODS, "tint", "tint.Tint")
    monkeypatch.chdir(tmp_path)
    assert cvi_batch.extract(drawn, "store", method="tint", scheduler="sync").by_status == {"described": 30}
    assert cvi_batch.evaluate("store", "evaluation", repeats=1, scheduler="sync")["predictions"] == 10
    cvi_batch.train("store", "model")
    assert sum(cvi_batch.score(drawn, "scores", model="model", scheduler="sync").by_label.values()) == 30
    photo = drawn / "imagedata/5/drawn-0000.png"
    assert cvi_batch.explain(photo, model="model")["label"] == scores("scores")["imagedata/5/drawn-0000.png"]["label"]
    assert "imagedata/5/drawn-0000.png" not in [case["image"] for case in cvi_batch.similar(photo, "store")]
    assert "## `tint`" in runpy.run_path(ROOT / "docs/make_settings.py")["page"]()


def test_every_file_that_the_architecture_page_names_is_there():
    named = re.findall(r"`([\w/]+\.py|\w+/[\w/]*)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    missing = [name for name in named if not (ROOT / name).exists() and not (ROOT / "cvi_batch" / name).exists()]
    assert missing == ["methods/tint.py"]  # the recipe's own
