"""Finding manifests through entry points, without importing the packages that hold them."""

import contextlib
import importlib.metadata
import importlib.util
import os
import sys
import zipimport
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomli
from packaging.utils import canonicalize_name

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._util.files import TOML_LIMIT, decode, parse_toml, read_bytes
from .manifest import Manifest
from .manifest_reader import parse_manifest

GROUP = "compilehub.backends"
_TORCH_GROUP = "torch_dynamo_backends"
BUNDLED_PACKAGE = "compilehub_backends"


class Plugin(NamedTuple):
    """One entry point, with its manifest. A faulty one has a manifest that holds only the fault."""

    name: str
    origin: str
    manifest: Manifest
    bundled: bool = False
    text: str | None = None  # that of its manifest


def discover() -> list[Plugin]:
    """Every installed plugin."""
    plugins: list[Plugin] = []
    seen_projects: set[str] = set()
    # One distribution at a time, because `importlib.metadata.entry_points()` raises if any of them is damaged.
    for distribution in importlib.metadata.distributions():
        try:
            entry_points = [entry_point for entry_point in distribution.entry_points if entry_point.group == GROUP]
        except PLUGIN_FAULTS:
            continue
        if not entry_points:
            continue
        project, origin = _identify(distribution)
        if project not in seen_projects:  # of a project that is on sys.path twice, imports get the first
            seen_projects.add(project)
            plugins += [_read_plugin(entry_point, origin) for entry_point in entry_points]
    return plugins


def torch_plugins() -> dict[str, str]:
    """The backends that are registered with torch through its own entry points, each with its distribution."""
    found = {}
    for distribution in importlib.metadata.distributions():
        with contextlib.suppress(*PLUGIN_FAULTS):
            for entry_point in distribution.entry_points.select(group=_TORCH_GROUP):
                found[entry_point.name] = _identify(distribution)[1]
    return found


def read_bundled_toml(filename: str) -> dict[str, Any]:
    """Parse a TOML file that ships with compilehub's own backends."""
    data, _ = _read_package_file(BUNDLED_PACKAGE, filename)
    return tomli.loads(data.decode("utf-8"))


def _identify(distribution: importlib.metadata.Distribution) -> tuple[str, str]:
    """A key that is equal for two copies of one project, and the distribution's name for messages."""
    try:
        metadata = distribution.metadata
        return canonicalize_name(metadata["Name"]), f"{metadata['Name']} {metadata['Version']}"
    except PLUGIN_FAULTS:
        return str(id(distribution)), f"a distribution in {distribution.locate_file('')}"


def _read_plugin(entry_point: importlib.metadata.EntryPoint, origin: str) -> Plugin:
    name = entry_point.name
    try:
        package = entry_point.module
    except (AttributeError, AssertionError):  # which one a malformed value raises depends on Python's version
        fault = f"its entry point {entry_point.value!r} should name the package that holds {name}.toml"
        return Plugin(name, origin, Manifest(fault=fault))
    try:
        manifest, text = _read_manifest(package, f"{name}.toml")
    except PLUGIN_FAULTS as error:
        manifest, text = Manifest(fault=summarize(error, limit=1000)), None
    return Plugin(name, origin, manifest, package == BUNDLED_PACKAGE, text)


def _read_manifest(package: str, filename: str) -> tuple[Manifest, str]:
    data, path = _read_package_file(package, filename)
    text = data.decode("utf-8") if package == BUNDLED_PACKAGE else decode(data, path)
    table = parse_toml(text, path)
    try:
        return parse_manifest(table), text
    except CompilehubError as error:
        raise CompilehubError(f"{path}: {error}") from None


def _read_package_file(package: str, filename: str) -> tuple[bytes, str]:
    """The bytes and the path of a package's data file, from a folder or a zip."""
    for folder in _package_folders(package):
        path = os.path.join(folder, filename)
        try:
            if os.path.isdir(folder):
                return read_bytes(Path(path), TOML_LIMIT), path
            return zipimport.zipimporter(folder).get_data(path), path
        except (OSError, zipimport.ZipImportError):
            continue
    raise CompilehubError(f"no readable {filename} in the package {package!r}; ship it as package data")


def _package_folders(package: str) -> Iterator[str]:
    """Yield the folders that may hold a package's files, without importing it."""
    top_level, *subpackages = package.split(".")
    # find_spec imports the parents of a dotted name, so ask it about the top alone.
    spec = importlib.util.find_spec(top_level)
    if spec is None:
        raise CompilehubError(f"the package {package!r} is not installed; reinstall the plugin")
    roots = spec.submodule_search_locations or [os.path.dirname(spec.origin or "")]
    for root in roots:
        yield os.path.join(root, *subpackages)
    if not subpackages:
        return
    for finder in sys.meta_path:  # an editable install may map a dotted name to any folder
        if hasattr(finder, "find_spec"):
            mapped = finder.find_spec(package, [])
            yield from getattr(mapped, "submodule_search_locations", None) or ()
