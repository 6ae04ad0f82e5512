"""A progress line on a terminal. Anywhere else it writes nothing."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call as each step begins. No thread redraws the line: it would disturb timings."""
    stream, step, shown = sys.stderr, 0, 0
    on_terminal = bool(stream) and stream.isatty()

    def show(text: str) -> None:
        nonlocal shown
        if on_terminal:
            text = "".join(filter(str.isprintable, text))[: shutil.get_terminal_size().columns - 1]
            stream.write(f"\r{' ' * shown}\r{text}")
            stream.flush()
            shown = len(text)

    def begin(label: str) -> None:
        nonlocal step
        step += 1
        show(f"compilehub {title} [{step}/{total}] {label}")

    try:
        yield begin
    finally:
        show("")
