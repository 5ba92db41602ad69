"""docs/python.md, and the examples in the estimators' docstrings."""

import doctest
import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest

import cvi_batch
from cvi_batch import estimators
from tests.helpers import ROOT, folder_of, jpeg
from tests.test_docs import blocks


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_page_goes_from_a_store_to_a_plot(backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = {f"{n}.jpg": jpeg(5 if n % 2 else 1, 904 + n) for n in range(12)}
    rows = [f"{n}.jpg,{'severe' if n % 2 else 'mild'},{'' if n > 9 else f'p{n}'}" for n in range(12)]
    photos |= {"again.jpg": jpeg(1, 950), "copy.jpg": photos["11.jpg"], "unlabelled.jpg": jpeg(3), "junk.jpg": b"junk"}
    rows += ["again.jpg,mild,P0", "copy.jpg,severe,", "unlabelled.jpg,,", "junk.jpg,mild,"]
    folder_of(tmp_path, photos | {"manifest.csv": "\n".join(["path,label,patient", *rows])})
    settings = {"views": 1, "area": (40, 40), "second_look": False, "blocks": 6, "scales": 14}
    cvi_batch.extract("manifest.csv", "features.zarr", settings=settings, scheduler="sync")

    plt.switch_backend("agg")
    notebook = {}
    for cell in blocks(ROOT / "docs/python.md", "python")[:3]:
        exec(cell, notebook)
    plt.close(notebook["figure"])

    group = notebook["data"].group.to_series()
    assert set(notebook["photos"].image.values) == photos.keys() - {"unlabelled.jpg", "junk.jpg"}
    assert group["0.jpg"] == group["again.jpg"] == group["0.jpg#view1"]
    assert group["11.jpg"] == group["copy.jpg"] != group["10.jpg"]
    assert len(set(notebook["groups"])) == 12
    confusion = notebook["left"].images[0].get_array()
    assert confusion.sum() == 14
    assert np.trace(confusion) >= 11
    assert [line.get_label().split()[0] for line in notebook["right"].lines] == ["mild", "severe"]


@pytest.mark.parametrize("name", estimators.__all__)
def test_a_docstring_has_every_parameter_and_an_example_that_is_true(name, store, monkeypatch):
    public = getattr(estimators, name)
    text = inspect.getdoc(public)
    headings = {word for line in text.splitlines() if not line.startswith(" ") for word in line.split(", ")}
    assert headings >= set(inspect.signature(public).parameters)
    assert name in (ROOT / "docs/python.md").read_text()
    monkeypatch.chdir(store.parent)
    example = doctest.DocTestParser().get_doctest(text, {"cvi_batch": cvi_batch, name: public}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)
