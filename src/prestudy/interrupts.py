"""Ctrl-C, held back while compiled code runs."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """numba crashes if KeyboardInterrupt is raised while it hands a result to Python.

    A first interrupt therefore waits for the end of the block. A second is raised at once.
    """
    is_main = threading.current_thread() is threading.main_thread()
    stops = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    held = [stop for stop in stops if signal.getsignal(stop) is signal.default_int_handler]
    caught: list[int] = []

    def note(stop: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(stop)

    for stop in held:
        signal.signal(stop, note)
    try:
        yield
    finally:
        for stop in held:
            signal.signal(stop, signal.default_int_handler)
        if caught:
            raise KeyboardInterrupt
