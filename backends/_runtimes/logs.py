"""Keeping a converter quiet. Its chatter is about a graph that no user wrote."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def only_errors_from(*names: str) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for logger in map(logging.getLogger, names):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
