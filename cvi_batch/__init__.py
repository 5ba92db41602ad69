"""Grade chronic venous insufficiency from leg photos. Each command is a function of the same name.

The one exception is `review`, which is `serve`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cvi_batch.errors import InputError, Unavailable
from cvi_batch.version import VERSION

if TYPE_CHECKING:
    from cvi_batch.cluster.connect import Remote
    from cvi_batch.evaluation.compare import compare
    from cvi_batch.evaluation.evaluate import evaluate
    from cvi_batch.evaluation.similar import similar
    from cvi_batch.inspection import inspect
    from cvi_batch.job import run
    from cvi_batch.review.decide import decide
    from cvi_batch.review.serve import serve
    from cvi_batch.scoring.explain import explain
    from cvi_batch.scoring.forget import forget
    from cvi_batch.scoring.read import read_scores
    from cvi_batch.scoring.score import score
    from cvi_batch.storage.model import load_model
    from cvi_batch.storage.store import open_store
    from cvi_batch.training.draw import draw
    from cvi_batch.training.extract import extract
    from cvi_batch.training.train import train

__version__ = VERSION
__all__ = [
    "InputError",
    "Remote",
    "Unavailable",
    "compare",
    "decide",
    "draw",
    "evaluate",
    "explain",
    "extract",
    "forget",
    "inspect",
    "load_model",
    "open_store",
    "read_scores",
    "run",
    "score",
    "serve",
    "similar",
    "train",
]


_MODULES = {
    "Remote": "cluster.connect",
    "compare": "evaluation.compare",
    "decide": "review.decide",
    "draw": "training.draw",
    "evaluate": "evaluation.evaluate",
    "explain": "scoring.explain",
    "extract": "training.extract",
    "forget": "scoring.forget",
    "inspect": "inspection",
    "load_model": "storage.model",
    "open_store": "storage.store",
    "read_scores": "scoring.read",
    "run": "job",
    "score": "scoring.score",
    "serve": "review.serve",
    "similar": "evaluation.similar",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    """Commands are imported on first use, so that `--help` is instant."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"cvi_batch.{_MODULES[name]}"), name)
