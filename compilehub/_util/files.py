"""Reading text and TOML files the way people really save them, and writing files atomically."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli

from .._errors import CompilehubError

TOML_LIMIT = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # PowerShell writes the second, and Windows calls the third "ANSI"


def decode(data: bytes, origin: object) -> str:
    """The text of a file's bytes, with Unix line ends."""
    from charset_normalizer import from_bytes

    # Not `best()`, which takes some valid UTF-8 for cp1252.
    for reading in sorted(from_bytes(data, cp_isolation=_ENCODINGS, threshold=9), key=lambda r: r.encoding == "cp1252"):
        return str(reading).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise CompilehubError(f"{origin} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def read_bytes(path: Path, limit: int, remedy: str = "is it the right file?") -> bytes:
    """A file's bytes. One of more than `limit` is refused, unread where its size is known."""
    with path.open("rb") as file:
        if path.stat().st_size <= limit and len(data := file.read(limit + 1)) <= limit:
            return data
    raise CompilehubError(f"{path} is larger than the limit of {limit >> 20} MiB; {remedy}")


def parse_toml(data: bytes, origin: object) -> dict[str, Any]:
    """The table in a TOML file. An error names `origin` and the line."""
    text = decode(data, origin)
    try:
        return tomli.loads(text + "\n")
    except (ValueError, RecursionError) as error:
        last_line = text.rstrip().count("\n") + 1
        problem = str(error).replace("end of document", f"line {last_line}, the end of the file")
        raise CompilehubError(f"{origin} is not valid TOML: {problem}") from None


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A context that gives a path to write a file or a folder to, which then takes `path`'s place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    """Write a file, and its folder, so that a reader sees either the old one or all of the new."""
    with drafting(path) as draft:
        draft.write_text(text, encoding="utf-8")
