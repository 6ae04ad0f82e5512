"""Finding manifests through entry points, without importing the packages that hold them."""

import importlib.metadata
import importlib.util
import os
import sys
import zipimport
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import entrypoints
from packaging.utils import canonicalize_name

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._util.files import TOML_LIMIT, parse_toml, read_bytes
from .manifest import Manifest, parse_manifest

GROUP = "compilehub.backends"
BUNDLED_PACKAGE = "compilehub_backends"


class Plugin(NamedTuple):
    """One entry point, with its manifest. A faulty one has a manifest that holds only the fault."""

    name: str
    origin: str
    manifest: Manifest
    bundled: bool = False


def discover() -> list[Plugin]:
    """Every installed plugin. It goes by distribution, as a scan of all entry points dies on one bad neighbour."""
    plugins: list[Plugin] = []
    seen: set[str] = set()
    for distribution in importlib.metadata.distributions():
        try:
            declared = list(_declarations((distribution.read_text("entry_points.txt") or "").lstrip("\ufeff")))
        except PLUGIN_FAULTS:
            continue
        if not declared:
            continue
        project, origin = _identify(distribution)
        if project not in seen:  # of a project that is on sys.path twice, imports get the first
            seen.add(project)
            plugins += [_read_plugin(name, target, origin) for name, target in declared]
    return plugins


def read_package_file(package: str, filename: str) -> tuple[bytes, str]:
    """A package's data file and its path, from a folder or a zip."""
    for folder in _folders(package):
        path = os.path.join(folder, filename)
        try:
            is_zip = not os.path.isdir(folder)
            return zipimport.zipimporter(folder).get_data(path) if is_zip else read_bytes(Path(path), TOML_LIMIT), path
        except (OSError, zipimport.ZipImportError):
            continue
    raise CompilehubError(f"no readable {filename} in the package {package!r}; ship it as package data")


def _declarations(text: str) -> Iterator[tuple[str, str]]:
    # By line, as the stock parsers reject the whole file for one bad line in any group.
    section = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            section = line.strip("[] ")
        elif section == GROUP and line and line[0] not in "#;":
            name, _, target = line.partition("=")
            yield name.strip(), target.strip()


def _identify(distribution: importlib.metadata.Distribution) -> tuple[str, str]:
    try:
        metadata = distribution.metadata
        return canonicalize_name(metadata["Name"]), f"{metadata['Name']} {metadata['Version']}"
    except PLUGIN_FAULTS:
        return str(id(distribution)), f"a distribution in {distribution.locate_file('')}"


def _read_plugin(name: str, target: str, origin: str) -> Plugin:
    try:
        package = entrypoints.EntryPoint.from_string(target, name).module_name
    except entrypoints.BadEntryPoint:
        fault = f"its entry point {target!r} should name the package that holds {name}.toml"
        return Plugin(name, origin, Manifest(fault=fault))
    try:
        data, path = read_package_file(package, f"{name}.toml")
        table = parse_toml(data, path)
        try:
            manifest = parse_manifest(table)
        except CompilehubError as error:
            raise CompilehubError(f"{path}: {error}") from None
    except PLUGIN_FAULTS as error:
        manifest = Manifest(fault=summarize(error, limit=1000))
    return Plugin(name, origin, manifest, bundled=package == BUNDLED_PACKAGE)


def _folders(package: str) -> Iterator[str]:
    top, *rest = package.split(".")
    # find_spec imports the parents of a dotted name, so ask it about the top alone.
    spec = importlib.util.find_spec(top)
    if spec is None:
        raise CompilehubError(f"the package {package!r} is not installed; reinstall the plugin")
    roots = spec.submodule_search_locations or [os.path.dirname(spec.origin or "")]
    yield from (os.path.join(root, *rest) for root in roots)
    if rest:  # an editable install may map a dotted name to any folder
        for finder in sys.meta_path:
            mapped = finder.find_spec(package, []) if hasattr(finder, "find_spec") else None
            yield from getattr(mapped, "submodule_search_locations", None) or ()
