"""Keep one broken TLS connection from breaking all the others of its process.

OpenSSL queues errors by thread, and Python's `ssl` leaves a broken pipe in that queue (CPython issue 148594). Every
connection of a Dask process is on one thread, so each would then fail on its next read. One worker that left could
take the driver and all the other workers off the scheduler.

A scheduler or worker can load this as a Dask preload, and is then safe before any driver has reached it.
"""

import ssl

from tornado.iostream import IOStream, SSLIOStream


def isolate_connections() -> None:
    """Tornado closes a stream as soon as it fails, and before it turns to another."""
    SSLIOStream.close_fd = _close_and_clear_errors  # type: ignore[method-assign, assignment]


def dask_setup(server: object) -> None:
    """What Dask calls in a preload."""
    isolate_connections()


def _close_and_clear_errors(stream: SSLIOStream) -> None:
    IOStream.close_fd(stream)
    # Python has no call that only empties the queue, but it does so for each new connection, even one to nowhere.
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
