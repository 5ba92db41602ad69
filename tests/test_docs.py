import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from cvi_batch.cli import app
from cvi_batch.job import read_job
from tests.helpers import folder_of, uploads
from tests.test_cli import cli

ROOT = Path(__file__).parents[1]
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
    for script in blocks(guide, "python"):
        exec(script, {})
