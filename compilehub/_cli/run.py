"""`compilehub run`: run a program with its `torch.compile` calls routed through compilehub."""

import argparse
import builtins
import functools
import importlib.util
import os
import runpy
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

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
    argv = [*(arguments.module or ()), *arguments.script]
    if argv[:1] == ["--"]:
        del argv[0]
    if not argv:
        raise CompilehubError("name the program to run: compilehub run train.py, or compilehub run -m package.train")
    target = argv[0]
    if is_module:
        _prepare_module(target)
    else:
        _prepare_script(target)
    report_path = arguments.report.absolute() if arguments.report else None
    if report_path and (report_path.is_dir() or not os.access(report_path.parent, os.W_OK)):
        raise CompilehubError(f"cannot write the report to {report_path}; name a file in a writable folder")

    from .._api.takeover import take_over
    from .run_reports import ProgramReport

    take_over(arguments.backend)
    ProgramReport(report_path, arguments.backend)
    sys.argv = argv
    return functools.partial(_execute, target, is_module)


def _prepare_module(name: str) -> None:
    """Set `sys.path` as `python -m` does, and check that the module can be found."""
    _put_first_on_path(os.getcwd())
    if name.startswith(".") or importlib.util.find_spec(name.split(".")[0]) is None:
        raise CompilehubError(f"there is no module {name!r}; install it, or run from its folder")


def _prepare_script(path: str) -> None:
    """Check that the script exists, and set `sys.path` as `python SCRIPT` does."""
    if not os.path.exists(path):
        raise CompilehubError(f"there is no file {path!r}; for a module, use -m")
    _put_first_on_path(os.path.dirname(os.path.realpath(path)))


def _put_first_on_path(folder: str) -> None:
    if getattr(sys.flags, "safe_path", False):  # Python put no folder of ours there to replace
        sys.path.insert(0, folder)
    else:
        sys.path[:1] = [folder]


def _run_as_main(target: str, is_module: bool) -> None:
    """Run the program in a `__main__` that stays, unlike runpy's: exit handlers may yet pickle its classes."""
    main = types.ModuleType("__main__")
    sys.modules["__main__"] = main
    vars(main)["__builtins__"] = builtins
    if is_module:
        runpy._run_module_as_main(target)  # type: ignore[attr-defined]
    elif os.path.isdir(target) or target.endswith((".pyc", ".pyz", ".zip")):
        runpy.run_path(target, run_name="__main__")
    else:
        main.__file__ = os.path.abspath(target)
        code = compile(Path(target).read_bytes(), main.__file__, "exec", dont_inherit=True)
        exec(code, vars(main))


def _execute(target: str, is_module: bool) -> int:
    """Run the program, and return its exit status. A traceback is printed without our frames and runpy's."""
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
