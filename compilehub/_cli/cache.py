"""`compilehub cache`: list or clear the stored decisions of `backend="fastest"`."""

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
    if arguments.action == "clear":
        _clear(arguments.json)
    else:
        _list(arguments.json)
    return 0


def _clear(as_json: bool) -> None:
    decisions = store.files()
    drafts = store.files("*.tmp")  # a killed process leaves its draft
    for path in (*decisions, *drafts):
        path.unlink(missing_ok=True)
    if as_json:
        print(json.dumps({"removed": len(decisions)}))
    else:
        print(f"decisions removed from {printable(store.folder())}: {len(decisions)}")


def _list(as_json: bool) -> None:
    rows = [_describe(path) for path in store.files()]
    if as_json:
        print_json(rows)
        return
    if rows:
        print_table(("frame", "inputs", "device", "winner", "ms a call", "stored"), map(_cells, rows))
    print(f"decisions in {printable(store.folder())}: {len(rows)}")


def _describe(path: Path) -> dict[str, Any]:
    """A stored decision with its path and its winner's name, or else the reason that it cannot be read."""
    try:
        record = store.read(path)
    except (OSError, CompilehubError) as error:
        return {"path": str(path), "fault": summarize(error)}
    return {"path": str(path), "backend": record["standings"][0]["backend"], **record}


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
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
