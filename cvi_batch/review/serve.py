"""`review`: the worklist as a web app, on loopback."""

import os
import re
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import SplitResult, urlsplit

from waitress import create_server, wasyncore

from cvi_batch.errors import InputError, Unavailable
from cvi_batch.review.app import make_app
from cvi_batch.review.desk import Desk
from cvi_batch.review.guard import Guard
from cvi_batch.storage import files

PORT = 8414
TOKEN = "CVI_BATCH_TOKEN"  # in the environment, so that it is in no list of processes
MOST_BYTES = 2**16  # of a request's body: a form with a note
NOTICE_WITHIN = 0.2  # seconds, that it has been asked to stop


@files.storage_errors()
def serve(folder: files.PathLike, *, port: int | None = None, proxy_url: str | None = None) -> None:
    """Serve the worklist of a folder of scores, and print its address. This is `cvi-batch review`.

    It returns on Ctrl-C or SIGTERM. The address has a secret token: `CVI_BATCH_TOKEN` if that is set, or a fresh one.

    Parameters
    ----------
    folder
        A folder of scores. Runs can go on writing to it.
    port
        On 127.0.0.1. By default it is 8414, or another if that is taken. 0 is any that is free.
    proxy_url
        The address at which the clinic's own proxy serves it, if one does.

    Examples
    --------
    >>> cvi_batch.score("drawn/imagedata/5", "scores", model="model.safetensors", scheduler="sync").new["ulcer"]
    4
    >>> cvi_batch.serve("scores")  # doctest: +SKIP
    http://127.0.0.1:8414/?token=...
    """
    proxy, token = _proxy(proxy_url), _token()
    desk = Desk(folder)
    with _listening(port) as listener:
        guard = Guard(token, listener.getsockname()[1], proxy)
        prefix = proxy.path.rstrip("/") if proxy else ""
        connections: dict[int, wasyncore.dispatcher] = {}
        options = {"sockets": [listener], "threads": 8, "url_prefix": prefix, "max_request_body_size": MOST_BYTES}
        server = create_server(make_app(desk, guard), connections, ident="cvi-batch", **options)
        with _kept_up(desk):
            with _stop_signals() as stop:
                print(f"http://127.0.0.1:{guard.port}{prefix}/?token={token}", flush=True)
                while not stop.is_set():
                    wasyncore.loop(NOTICE_WITHIN, map=connections, count=1)
            server.task_dispatcher.shutdown()
        wasyncore.close_all(connections)


def _token() -> str:
    token = os.environ.get(TOKEN) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w-]{20,}", token, re.ASCII):
        raise InputError(f"{TOKEN} needs at least 20 letters and digits. `openssl rand -hex 24` makes one.")
    return token


def _proxy(url: str | None) -> SplitResult | None:
    if url and not re.fullmatch(r"https?://[\w.-]+(:\d+)?(/[\w./~-]*)?", url, re.ASCII):
        raise InputError("Give the proxy's address as a browser shows it, such as https://clinic.example/worklist.")
    return urlsplit(url) if url else None


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise Unavailable(f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another.") from None


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """Set by Ctrl-C or SIGTERM. As an exception, either could leave one of the server's locks held for good."""
    stop = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _kept_up(desk: Desk) -> Iterator[None]:
    """At the end, the last decisions are written into the lists."""
    stop = threading.Event()
    keeper = threading.Thread(target=desk.keep_up, args=[stop], daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()
