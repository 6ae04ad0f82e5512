"""A progress line on a terminal. Anywhere else it writes nothing."""

import contextlib
from collections.abc import Callable, Iterator

from .._errors import printable


@contextlib.contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Show a progress line, and yield the function to call with each step's name as that step begins."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    console = Console(stderr=True)
    out_of = f"/{total}" if total else ""
    column = TextColumn(f"compilehub {title} [{{task.completed}}{out_of}] {{task.description}}", markup=False)
    with Progress(
        column,
        console=console,
        disable=not console.is_interactive,
        auto_refresh=False,  # a thread that redraws the line would disturb timings
        redirect_stdout=False,
        redirect_stderr=False,
        transient=True,
    ) as display:
        task = display.add_task("", total=total)
        yield lambda step: display.update(task, advance=1, description=printable(step), refresh=True)
