"""Grade chronic venous insufficiency from leg photos. Each command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cvi_batch.errors import InputError, Unavailable

if TYPE_CHECKING:
    from cvi_batch.cluster.connect import Remote
    from cvi_batch.pipeline.compare import compare
    from cvi_batch.pipeline.draw import draw
    from cvi_batch.pipeline.evaluate import evaluate
    from cvi_batch.pipeline.explain import explain
    from cvi_batch.pipeline.extract import extract
    from cvi_batch.pipeline.forget import forget
    from cvi_batch.pipeline.inspect import inspect
    from cvi_batch.pipeline.run import run
    from cvi_batch.pipeline.score import score
    from cvi_batch.pipeline.similar import similar
    from cvi_batch.pipeline.train import train

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Remote",
    "Unavailable",
    "compare",
    "draw",
    "evaluate",
    "explain",
    "extract",
    "forget",
    "inspect",
    "run",
    "score",
    "similar",
    "train",
]


def __getattr__(name: str) -> Any:
    """Commands are imported on first use, so that `--help` is instant."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        import_module("cvi_batch.cluster.connect" if name == "Remote" else f"cvi_batch.pipeline.{name}"), name
    )
