"""Lets Ctrl-C end the wait for compiled code that never returns to Python."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread

from sklearn import config_context, get_config


def interruptibly[T](work: Callable[[], T]) -> T:
    """Run LIBSVM or LAPACK on another thread. After an interrupt, it finishes there unheeded."""
    outcome: Future[T] = Future()
    config = get_config()

    def run() -> None:
        try:
            with config_context(**config):
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=copy_context().run, args=(run,), daemon=True).start()
    while wait([outcome], timeout=0.1).not_done:
        pass
    return outcome.result()
