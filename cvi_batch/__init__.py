"""Grade chronic venous insufficiency from leg photos. Each command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cvi_batch.errors import InputError, Unavailable

if TYPE_CHECKING:
    from cvi_batch.pipeline.draw import draw
    from cvi_batch.pipeline.evaluate import evaluate
    from cvi_batch.pipeline.extract import extract
    from cvi_batch.pipeline.run import run
    from cvi_batch.pipeline.score import score
    from cvi_batch.pipeline.train import train

__version__ = "0.1.0"
__all__ = ["InputError", "Unavailable", "draw", "evaluate", "extract", "run", "score", "train"]


def __getattr__(name: str) -> Any:
    """Commands are imported on first use, so that `--help` is instant."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"cvi_batch.pipeline.{name}"), name)
