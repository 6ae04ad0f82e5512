"""Reading users' text and TOML files, and writing files atomically."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli

from .._errors import CompilehubError
from .scratch import Scratch

TOML_LIMIT = 1 << 20
# PowerShell writes UTF-16. Windows-1252 is left out, because the detector takes some valid UTF-8 for it.
_ENCODINGS = ["utf_8", "utf_16"]


def decode(data: bytes, origin: object) -> str:
    """The text of a user's file, without its byte order mark. An error names the file as `origin`."""
    from charset_normalizer import from_bytes

    # So high a threshold refuses no text for merely looking odd.
    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=9).best()
    if match is None:
        raise CompilehubError(
            f'{origin} is not text in UTF-8 or UTF-16, and may be in Windows\'s "ANSI"; '
            'save it as UTF-8 (in Excel, as "CSV UTF-8")'
        )
    return str(match)


def read_bytes(path: Path, limit: int, remedy: str = "is it the right file?") -> bytes:
    """Read a file of at most `limit` bytes. A larger one raises, with `remedy` in the message."""
    with path.open("rb") as file:
        if path.stat().st_size <= limit:
            data = file.read(limit + 1)  # a pipe's size is known only by reading it
            if len(data) <= limit:
                return data
    raise CompilehubError(f"{path} is larger than the limit of {limit >> 20} MiB; {remedy}")


def parse_toml(text: str, origin: object) -> dict[str, Any]:
    """Parse a user's TOML file. An error names `origin` and the line."""
    try:
        return tomli.loads(text + "\n")
    except (ValueError, RecursionError) as error:
        last_line = text.rstrip().count("\n") + 1
        problem = str(error).replace("end of document", f"line {last_line}, the end of the file")
        raise CompilehubError(f"{origin} is not valid TOML: {problem}") from None


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write a file or a folder to. On success it replaces `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Scratch(path.parent)) as scratch:
        draft = scratch.path / "draft"
        yield draft
        os.replace(draft, path)


def write_atomically(path: Path, text: str) -> None:
    """Write a file, and its folder, so that a reader sees either the old one or all of the new."""
    with drafting(path) as draft:
        draft.write_text(text, encoding="utf-8")
