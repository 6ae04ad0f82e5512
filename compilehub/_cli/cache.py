"""`compilehub cache`: list or clear the stored decisions of `backend="fastest"`, and the builds of `tune`."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from .._catalog.settings import current_settings
from .._errors import CompilehubError, printable, summarize
from .._search import build_cache, store
from .._tune import folder_index
from .._util.scratch import remove_leftovers
from .common import add_json, print_json, print_table

_MOST_INPUTS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "clear":
        _clear(arguments.json)
    else:
        _list(arguments.json)
    return 0


def _clear(as_json: bool) -> None:
    decisions = store.files()
    builds = build_cache.entries()
    for path in decisions:
        path.unlink(missing_ok=True)
    for path in builds:
        build_cache.remove(path)
    for folder in (store.folder(), build_cache.folder()):  # a killed process leaves its draft
        remove_leftovers(folder)
    if as_json:
        print(json.dumps({"removed": len(decisions) + len(builds)}))
    else:
        print(f"decisions removed from {printable(store.folder())}: {len(decisions)}")
        print(f"builds removed from {printable(build_cache.folder())}: {len(builds)}")


def _list(as_json: bool) -> None:
    decisions = [_describe_decision(path) for path in store.files()]
    builds = [_describe_build(path) for path in build_cache.entries()]
    if as_json:
        print_json([*decisions, *builds])
        return
    if decisions:
        print_table(("frame", "inputs", "device", "winner", "ms a call", "stored"), map(_cells_of_decision, decisions))
    print(f"decisions in {printable(store.folder())}: {len(decisions)}")
    if builds:
        print_table(("frame", "inputs", "device", "winner", "MB", "last used"), map(_cells_of_build, builds))
    used = f"{sum(row['bytes'] for row in builds) / 1e9:.3g} of at most {current_settings().cache_gigabytes:g} GB"
    print(f"builds in {printable(build_cache.folder())}: {len(builds)}, which take {used}")


def _describe_build(path: Path) -> dict[str, Any]:
    """A cached build with its path, its size and its backend, or else the reason that it cannot be read."""
    row = {"kind": "build", "path": str(path), "bytes": build_cache.size_of(path)}
    try:
        with folder_index.reading(path):
            index = folder_index.read(path)
            export = index["exports"][-1]
            winner = export["winner"]["candidate"]["backend"]
            where = {"frame": index["frame"], "inputs": export["inputs"], "device": index["device"]}
            return {**row, **where, "backend": winner, "used": path.stat().st_mtime}
    except CompilehubError as error:
        return {**row, "fault": summarize(error)}


def _cells_of_build(row: dict[str, Any]) -> tuple[object, ...]:
    size = f"{row['bytes'] / 1e6:.1f}"
    if "fault" in row:
        return Path(row["path"]).name, row["fault"], "", "", size, ""
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["used"]))
    return row["frame"], " ".join(row["inputs"][:_MOST_INPUTS]), row["device"], row["backend"], size, used


def _describe_decision(path: Path) -> dict[str, Any]:
    """A stored decision with its path and its winner's name, or else the reason that it cannot be read."""
    try:
        record = store.read(path)
    except (OSError, CompilehubError) as error:
        return {"path": str(path), "fault": summarize(error)}
    return {"path": str(path), "backend": record["standings"][0]["backend"], **record}


def _cells_of_decision(row: dict[str, Any]) -> tuple[object, ...]:
    if "fault" in row:
        return Path(row["path"]).name, row["fault"], "", "", "", ""
    winner = row["standings"][0]
    inputs = row["key"].get("inputs")
    created = min(max(row["created"], 0), 2**32)  # within the range that `localtime` takes
    return (
        row["frame"],
        " ".join(map(str, inputs)) if isinstance(inputs, list) else "",
        row["key"].get("device", ""),
        f"{winner['backend']} ({winner['variant']})" if winner["variant"] else winner["backend"],
        "" if winner["seconds"] is None else f"{winner['seconds'] * 1e3:.4g}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(created)),
    )
