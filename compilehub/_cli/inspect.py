"""`compilehub inspect`: what a saved folder holds, and whether it can serve here."""

import argparse
import json
from pathlib import Path
from typing import Any

from .._api.saving import load
from .._errors import CompilehubError, printable
from .._tune import folder_index
from .common import add_json, print_json, print_table

_ABOUT_KEYS = ("format", "metadata", "versions", "hardware", "weights")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a folder that compilehub.save wrote")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder.expanduser()
    with folder_index.reading(folder):
        found = _describe(folder_index.read(folder))
    try:
        load(folder)
        found["why_unusable"] = None
    except CompilehubError as error:
        found["why_unusable"] = str(error)
    if arguments.json:
        print_json(found)
    else:
        _print(found)
    return 1 if found["why_unusable"] else 0


def _describe(index: dict[str, Any]) -> dict[str, Any]:
    exports = [
        {key: export[key] for key in ("backend", "variant", "precision", "versions")}
        | {key: export["search"][key] for key in ("frame", "device", "inputs")}
        for export in index["exports"]
    ]
    about = {key: index.get(key) for key in _ABOUT_KEYS}
    return {**about, "exports": exports}


def _print(found: dict[str, Any]) -> None:
    for key in _ABOUT_KEYS:
        print(printable(f"{key}: {json.dumps(found[key], ensure_ascii=False)}"))
    rows = [
        (each["frame"], each["device"], each["backend"], each["precision"] or "exact", ", ".join(each["inputs"]))
        for each in found["exports"]
    ]
    print_table(("frame", "device", "backend", "precision", "inputs"), rows)
    reason = found["why_unusable"]
    print(printable(f"It cannot serve here: {reason}" if reason else "It can serve here."))
