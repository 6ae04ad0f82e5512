"""The cache of converted pieces, beside torch's own compile cache. It only saves time, so its faults are ignored.

Only a program that holds no tensor is stored, so an entry is small, fits any weights, and gives none away.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._catalog.registry import Backend, installed_version, installed_versions
from .._graphs import fx
from .._graphs.sizes import Sizes
from .._util.files import drafting
from .._util.scratch import Scratch


def entry_for(backend: Backend, keywords: Mapping[str, Any], piece: GraphModule) -> Path | None:
    """Where the conversion of `piece` is kept. None where it cannot be, as for a function given to `register`."""
    export = backend._manifest.export
    folder = _torch.compile_cache_folder()
    converter = export and (export.convert or export.build)
    if not (folder and export and export.load and isinstance(converter, str)):
        return None
    inputs = [fx.example(node) for node in piece.graph.nodes if node.op in ("placeholder", "get_attr")]
    layouts = [(each.dtype, each.device, each.shape, list(map(_torch.hint, each.shape))) for each in inputs]
    versions = [torch.__version__, installed_version("compilehub"), installed_versions(backend._manifest.requires)]
    adapter = [converter, source_of(converter.partition(":")[0].partition(".")[0]), backend._manifest.values]
    identity = [versions, adapter, keywords, piece.code, layouts, torch.get_default_dtype()]
    return folder / "compilehub" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.zip"


def restore(entry: Path) -> tuple[Scratch, Sizes | None] | None:
    """A private copy of a stored conversion, and the sizes that it holds for. None where there is no whole one."""
    with contextlib.suppress(Exception), zipfile.ZipFile(entry) as archive:
        sizes = json.loads(archive.read("sizes.json"))
        files = Scratch()
        for member in archive.infolist():
            if member.filename.startswith("files/"):
                member.filename = member.filename.removeprefix("files/")
                archive.extract(member, files.path)
        return files, sizes and Sizes.from_json(sizes)
    return None


def store(entry: Path, files: Path, sizes: Sizes | None) -> None:
    with contextlib.suppress(OSError), drafting(entry) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("sizes.json", json.dumps(sizes and dataclasses.asdict(sizes)))
        for file in files.rglob("*"):
            archive.write(file, f"files/{file.relative_to(files).as_posix()}")


@functools.cache
def source_of(package: str) -> str:
    """A checksum of a package's Python files, so that an author's edit is never served from the cache."""
    spec: Any = importlib.util.find_spec(package)
    folders = spec.submodule_search_locations
    files = [file for folder in folders for file in Path(folder).rglob("*.py")] if folders else [Path(spec.origin)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()
