"""`explain` and `score` share one way to a grade."""

import pytest
from threadpoolctl import threadpool_limits

import cvi_batch
from tests.helpers import folder_of, scores, uploads


@pytest.mark.parametrize("threads", [1, 4])
def test_explain_gives_exactly_the_row_that_score_gives(backbone, tmp_path, threads):
    source = folder_of(tmp_path / "in", uploads(5) | {"bad.jpg": b"?"})
    cvi_batch.score(source, tmp_path / "out")
    for image, row in scores(tmp_path / "out").items():
        with threadpool_limits(threads):
            explained = cvi_batch.explain(source / image, tmp_path / "page.html")
        assert set(row) - set(explained) == {"source", "run_id", "first_seen"}
        for name, value in explained.items():
            assert value == (float(row[name]) if isinstance(value, float) else row[name] or None), name
