"""`compilehub cache`."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from .._errors import CompilehubError, printable, summarize
from .._search import store
from .common import add_json, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    paths, folder = store.files(), printable(store.folder())
    if arguments.action == "clear":
        for path in (*paths, *store.files("*.tmp")):  # a killed process leaves its draft
            path.unlink(missing_ok=True)
        text = f"decisions removed from {folder}: {len(paths)}"
        print(json.dumps({"removed": len(paths)}) if arguments.json else text)
        return 0
    rows = list(map(_describe, paths))
    if arguments.json:
        print_json(rows)
        return 0
    if rows:
        print_table(("frame", "inputs", "device", "winner", "ms a call", "stored"), map(_cells, rows))
    print(f"decisions in {folder}: {len(rows)}")
    return 0


def _describe(path: Path) -> dict[str, Any]:
    try:
        record = store.read(path)
    except (OSError, CompilehubError) as error:
        return {"path": str(path), "fault": summarize(error)}
    return {"path": str(path), "backend": record["standings"][0]["backend"], **record}


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    if "fault" in row:
        return Path(row["path"]).name, row["fault"], "", "", "", ""
    winner, inputs = row["standings"][0], row["key"].get("inputs")
    return (
        row["frame"],
        " ".join(map(str, inputs)) if isinstance(inputs, list) else "",
        row["key"].get("device", ""),
        winner["backend"] + (f" ({winner['variant']})" if winner["variant"] else ""),
        "" if winner["seconds"] is None else f"{winner['seconds'] * 1e3:.4g}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(row["created"], 0), 2**32))),
    )
