"""A progress line on a terminal. Anywhere else it writes nothing."""

import contextlib
from collections.abc import Callable, Iterator

from .._errors import printable


@contextlib.contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[str], None]]:
    """A context that gives a function to call as each step begins. No thread redraws the line, to disturb timings."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    of = f"/{total}" if total else ""
    text = progress.TextColumn(f"compilehub {title} [{{task.completed}}{of}] {{task.description}}", markup=False)
    quiet = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False, "transient": True}
    with progress.Progress(text, console=terminal, disable=not terminal.is_interactive, **quiet) as line:  # type: ignore[arg-type]
        task = line.add_task("", total=total)
        yield lambda step: line.update(task, advance=1, description=printable(step), refresh=True)
