"""The steps of long work: a progress line on a terminal, and records at INFO."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator

from .._errors import printable


def log_step(title: str, step: str) -> None:
    logging.getLogger("compilehub").info("%s", printable(f"compilehub {title}: {step}".removesuffix(": ")))


@contextlib.contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Show a progress line, and yield the function to call with each step's name as that step begins."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        yield functools.partial(log_step, title)
        return
    out_of = f"/{total}" if total else ""
    column = TextColumn(f"compilehub {title} [{{task.completed}}{out_of}] {{task.description}}", markup=False)
    with Progress(
        column,
        console=console,
        auto_refresh=False,  # a thread that redraws the line would disturb timings
        redirect_stdout=False,
        redirect_stderr=False,
        transient=True,
    ) as display:
        task = display.add_task("", total=total)
        yield lambda step: display.update(task, advance=1, description=printable(step), refresh=True)
