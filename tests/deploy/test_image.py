from dataclasses import replace

from cvi_batch.features.weights import FILE, VARIABLE
from tests.deploy.image import PREFIX, base_image, build_context, run_install
from tests.deploy.night import stop
from tests.deploy.sandbox import running
from tests.helpers import folder_of


def test_python_stops_when_asked_though_it_is_the_first_process(image, tmp_path):
    waiting = replace(image, command=["python", "-uc", "import time, cvi_batch.cli; print('up'); time.sleep(600)"])
    with running(waiting, tmp_path) as container:
        container.wait_for_line("up")
        assert stop(container) != 0


def test_an_upgrade_that_cannot_get_the_backbone_keeps_the_old_one_and_the_job(image, tmp_path, capsys):
    machine = replace(base_image(tmp_path / "root"), folder="/src")
    build_context(machine.root / "src")
    installed = {f"backbone/{FILE}": "the weights", "nightly.toml": "# edited"}
    prefix = folder_of(machine.root / PREFIX.lstrip("/"), installed)
    assert run_install(machine, f"{VARIABLE}=/nowhere deploy/install.sh {PREFIX}", tmp_path) == 1
    assert {name: (prefix / name).read_text() for name in installed} == installed
    assert "Error: The backbone's weights cannot be had" in capsys.readouterr().out
