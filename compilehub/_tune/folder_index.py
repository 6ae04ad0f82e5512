"""The index of a saved folder, and the checksums that vouch for it and for the other files. This imports no torch."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from .._catalog import registry
from .._errors import CompilehubError, summarize
from .._util.device import Device
from .._util.files import read_bytes

FORMAT = 2
_INDEX = "compilehub.json"
_LIMIT = 64 << 20
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_REMEDY = "copy the folder again, or tune and save the model anew"


def write(contents: Mapping[str, Any], folder: Path) -> None:
    """Write the index of a folder that holds all its other files."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
    index = json.loads(json.dumps({"format": FORMAT, **contents, "checksums": checksums}))
    text = json.dumps({**index, "checksum": _own_checksum(index)})
    if len(text) > _LIMIT:
        raise CompilehubError(f"its index would be larger than the limit of {_LIMIT >> 20} MiB; pass less metadata")
    (folder / _INDEX).write_text(text, encoding="utf-8")


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[None]:
    """A context that turns any sign of damage into an error that says so."""
    try:
        yield
    except OSError as error:
        problem = f"{error.strerror}: {error.filename}"
        raise CompilehubError(f"{folder} is no whole saved folder ({problem}); check the path, or {_REMEDY}") from None
    except _DAMAGE as error:
        raise CompilehubError(f"{folder} is damaged ({summarize(error, 150)}); {_REMEDY}") from None


def read(folder: Path) -> dict[str, Any]:
    """The index, of either format. Call it inside `reading`."""
    index: dict[str, Any] = json.loads(read_bytes(folder / _INDEX, _LIMIT))
    if index["format"] not in (1, FORMAT):
        found = index["format"]
        raise CompilehubError(f"{folder} has format {found!r}, and this compilehub reads {FORMAT}: upgrade compilehub")
    if index["format"] > 1 or "checksum" in index:
        checksum = index.pop("checksum")
        if checksum != _own_checksum(index):
            raise ValueError(f"{_INDEX} does not have its checksum")
    for name in index["checksums"]:
        _inside(folder, name)
    for file in (file for export in index["exports"] for file in _inside(folder, export["folder"]).rglob("*")):
        _inside(folder, str(file.relative_to(folder)))
    if not index["exports"]:
        raise ValueError("it has no export")
    return index


def copy_files(folder: Path, index: Mapping[str, Any], part: str, target: Path) -> None:
    """Check the file or the subfolder `part`, and copy the very bytes that were checked into `target`."""
    for name, checksum in index["checksums"].items():
        path = PurePosixPath(name)
        if path.is_relative_to(part):
            copy = _inside(target, str(path.relative_to(part)) if name != part else path.name)
            if _checksum(_inside(folder, name), copy) != checksum:
                raise ValueError(f"{name} does not have its checksum")


def why_unloadable(name: str, device: Device) -> tuple[str, str] | None:
    """The code and the reason that a backend cannot load its build here, or None. That needs less than building."""
    backend = registry.backends().get(name)
    export = backend and backend._manifest.export
    if not (backend and export and export.load):
        return "not_installed", "no installed backend of that name can load it; install it"
    if backend._why_absent:
        return "not_installed", backend._why_absent
    reason = backend._probe(device, export.load_probe)
    return ("unusable", reason) if reason else None


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if PurePosixPath(name).is_absolute() or not path.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name!r} leads outside the folder")
    return path


def _own_checksum(index: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(index, sort_keys=True).encode()).hexdigest()


def _checksum(path: Path, copy: Path | None = None) -> str:
    digest = hashlib.sha256()
    with contextlib.ExitStack() as files:
        source = files.enter_context(path.open("rb"))
        if copy:
            copy.parent.mkdir(parents=True, exist_ok=True)
        target = files.enter_context(copy.open("wb")) if copy else None
        while block := source.read(1 << 20):
            digest.update(block)
            if target:
                target.write(block)
    return digest.hexdigest()
