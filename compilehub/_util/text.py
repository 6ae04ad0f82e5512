"""Reading text and TOML files the way people really save them."""

import codecs
from pathlib import Path
from typing import Any

import tomli

from .._errors import CompilehubError

TOML_LIMIT = 1 << 20


def encoding_of(start: bytes) -> str:
    """The encoding that a file's byte-order mark announces. PowerShell writes UTF-16."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode(data: bytes) -> str:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows calls "ANSI"
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_head(path: Path) -> bytes:
    """Enough of a TOML file to parse it or to know that it is too large."""
    with path.open("rb") as file:
        return file.read(TOML_LIMIT + 1)


def parse_toml(data: bytes, origin: object) -> dict[str, Any]:
    if len(data) > TOML_LIMIT:
        raise CompilehubError(f"{origin} is larger than the limit of 1 MiB; is it the right file?")
    text = decode(data)
    try:
        return tomli.loads(text + "\n")
    except (ValueError, RecursionError) as error:
        last_line = text.rstrip().count("\n") + 1
        problem = str(error).replace("end of document", f"line {last_line}, the end of the file")
        raise CompilehubError(f"{origin} is not valid TOML: {problem}") from None
