"""Whether a worker of someone else's cluster sees the same folders as the driver."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from cvi_batch.errors import InputError
from cvi_batch.storage import files


def check_source(url: str) -> None:
    with _reaching("source", url):
        _require(url)


@contextmanager
def output_check(folder: str) -> Iterator[Callable[[], None]]:
    """A check that the worker can write to this very folder, by a file that is put there for the purpose.

    A worker with a folder of the same name on its own disk would write rows that nobody ever sees.
    """
    proof = f"{folder}/{files.DRAFT}{uuid.uuid4().hex}"
    files.write(proof, b"")
    try:
        yield partial(_check_output, proof)
    finally:
        files.remove(proof)


def _check_output(proof: str) -> None:
    with _reaching("output", proof):
        _require(proof)
        files.write(proof, b"")


def _require(url: str) -> None:
    if not files.exists(url):
        raise FileNotFoundError("it is not there; mount shared folders at the same path everywhere")


@contextmanager
def _reaching(what: str, url: str) -> Iterator[None]:
    try:
        with files.network_errors():
            yield
    except OSError as error:
        raise InputError(f"It cannot reach the {what}, {files.shown(url)}: {error}.") from None
