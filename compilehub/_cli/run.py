"""`compilehub run`."""

import argparse
import atexit
import builtins
import functools
import importlib.util
import json
import os
import runpy
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

import compilehub

from .._errors import CompilehubError

_PROGRAM_ERROR = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--backend NAME] [--report FILE] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("--backend", metavar="NAME", help="use this backend, or 'fastest', whatever the program names")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the report there; as JSON to a .json file")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument("script", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS ...]")


def run(arguments: argparse.Namespace) -> Callable[[], int]:
    """Check the usage, and return the program to run."""
    is_module = arguments.module is not None
    words = [*arguments.module, *arguments.script] if is_module else arguments.script
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise CompilehubError("name the program to run: compilehub run train.py, or compilehub run -m package.train")
    target = words[0]
    if not is_module and not os.path.exists(target):
        raise CompilehubError(f"there is no file {target!r}; for a module, use -m")
    home = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    sys.path[: 0 if getattr(sys.flags, "safe_path", False) else 1] = [home]
    if is_module and (target.startswith(".") or importlib.util.find_spec(target.split(".")[0]) is None):
        raise CompilehubError(f"there is no module {target!r}; install it, or run from its folder")
    destination = arguments.report and arguments.report.absolute()
    if destination and (destination.is_dir() or not os.access(destination.parent, os.W_OK)):
        raise CompilehubError(f"cannot write the report to {destination}; name a file in a writable folder")

    from .._api.takeover import take_over

    take_over(arguments.backend)
    atexit.register(_tell, destination, os.getpid())
    sys.argv = list(words)
    return functools.partial(_execute, target, is_module)


def _run_as_main(target: str, is_module: bool) -> None:
    """Run the program in a `__main__` that stays, unlike runpy's: exit handlers may yet pickle its classes."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if is_module:
        runpy._run_module_as_main(target)  # type: ignore[attr-defined]
    elif os.path.isdir(target) or target.endswith((".pyc", ".pyz", ".zip")):
        runpy.run_path(target, run_name="__main__")
    else:
        main.__file__ = os.path.abspath(target)
        exec(compile(Path(target).read_bytes(), main.__file__, "exec", dont_inherit=True), vars(main))


def _execute(target: str, is_module: bool) -> int:
    try:
        _run_as_main(target, is_module)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        if sys.excepthook is sys.__excepthook__:
            traceback.print_exception(type(error), error, frames)
        else:
            sys.excepthook(type(error), error, frames)
        return _PROGRAM_ERROR
    return 0


def _tell(destination: Path | None, process: int) -> None:
    if os.getpid() != process:
        return
    report = compilehub.report()
    if destination:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            destination = destination.with_suffix(f".rank{os.environ.get('RANK', '0')}{destination.suffix}")
        text = json.dumps(report.to_dict(), indent=2) if destination.suffix == ".json" else str(report)
        try:
            destination.write_text(text + "\n", encoding="utf-8")
            return
        except OSError as error:
            print(f"compilehub: cannot write {destination}: {error.strerror}", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.write(f"\n{report}\n")  # in one piece, as ranks share the terminal
