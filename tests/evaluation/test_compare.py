"""Intervals, verdicts, and whose report a folder holds."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.evaluation.differences import names_of, row_of
from cvi_batch.evaluation.intervals import jackknife, of_difference, of_figure
from tests.helpers import QUICK, folder_of, jpeg


def test_splits_that_agree_give_wilsons_interval_and_not_one_of_no_width():
    wilson = binomtest(18, 20).proportion_ci(method="wilson")
    assert of_figure(np.array([0.9, 0.9]), 0.5, 20).interval == pytest.approx(list(wilson))
    assert of_figure(np.ones(5), 0.5, 20).interval == pytest.approx([0.839, 1], abs=1e-3)
    for difference in (-0.02, 0, 0.02):
        low, high = of_difference(np.full(2, difference), 0.5, 50).interval
        assert low < -0.03 < 0.03 < high


def test_an_interval_by_patient_holds_the_truth_although_a_patients_photos_are_alike():
    rng, groups, hits = np.random.default_rng(0), np.arange(40).repeat(5), 0
    for _ in range(400):
        right = rng.random(200) < rng.beta(0.8, 0.2, 40)[groups]
        low, high = of_figure(np.array([right[some].mean() for some in jackknife(groups)]), None, 40).interval
        hits += low < 0.8 < high
    assert 0.94 < hits / 400 < 0.998


def evaluation(accuracy, missed=0.1, splits=10, **settings):
    wobble = np.resize([-0.01, 0.01], splits)
    by_split = {"accuracy": accuracy + wobble, "severe_missed": missed + wobble}
    return {"method": "semantic", "settings": settings, "groups": 300, "severe_missed": {"patients_tested": 100}} | {
        "by_split": by_split,
        "test_to_train": 0.5,
    }


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (evaluation(0.9), "B is better than A: it is more accurate by 10.0 points."),
        (evaluation(0.7, 0.3), "B is worse than A: it is less accurate by 10.0 points and misses more severe legs."),
        (
            evaluation(0.9, 0.3),
            "Neither is simply better: beside A, B is more accurate by 10.0 points, but misses",
        ),
        (evaluation(0.8, 0.0), "B is better than A: it misses fewer severe legs."),
        (evaluation(0.803), "These photos cannot tell whether B or A is better"),
    ],
)
def test_the_verdict_weighs_missed_severe_legs_beside_accuracy(other, words):
    assert row_of("B", other, "A", evaluation(0.8))["verdict"].startswith(words)


def test_rows_are_named_by_what_differs():
    folders = ["/x/a/out", "/x/b/out", "/x/c/out"]
    usual = {"c": 1, "scales": [15], "thresholds": {"ulcer": 0.8}}
    changes = [{}, {"c": 2}, {"thresholds": {"ulcer": 0.5}}]
    assert names_of([evaluation(0, **usual | one) for one in changes[:2]], folders[:2]) == [
        "semantic c=1",
        "semantic c=2",
    ]
    assert names_of([evaluation(0, **usual | one) for one in [*changes, {"scales": [25]}]], [*folders, "d"]) == [
        "semantic",
        "semantic c=2",
        "semantic thresholds.ulcer=0.5",
        "semantic scales=[25]",
    ]
    assert names_of([evaluation(0, **usual)] * 2, folders[:2]) == ["semantic in a/out", "semantic in b/out"]


def test_no_command_replaces_another_outputs_report(store, score, tmp_path):
    quick = {"repeats": 1, "scheduler": "sync"}
    settings, uploads = QUICK | {"scales": 50}, folder_of(tmp_path / "in", {"a.jpg": jpeg()})
    commands = {
        "evaluation/1": lambda out: cvi_batch.evaluate(store, out, settings=settings, **quick),
        "scores": lambda out: score(uploads, out),
        "comparison": lambda out: cvi_batch.compare([tmp_path / "evaluation/1"] * 2, out),
        "changes": lambda out: cvi_batch.compare([tmp_path / "scores"] * 2, out),
    }
    for name, command in commands.items():
        command(tmp_path / name)
        command(tmp_path / name)
    folder_of(tmp_path, {"other/report.html": "someone's"})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name, command in commands.items():
        for other in {*commands, "other", store} - {name}:
            with pytest.raises(InputError, match="a folder of its own"):
                command(tmp_path / other)
    with pytest.raises(InputError, match="evaluation/1 holds an evaluation"):
        cvi_batch.compare([store], tmp_path / "evaluation", variants=[settings], **quick)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    assert "cannot tell" in json.loads((tmp_path / "comparison/comparison.json").read_text())["verdict"]
