"""The `compilehub` command. Exit status: 0 fine, 1 a check failed, 2 bad usage or input."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Container, Sequence

import compilehub

from .._errors import printable

# Each is a module here with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is imported.
_COMMANDS = {
    "list": "show every backend, and why it is unusable here",
    "doctor": "compile a small graph on each usable backend, and show the settings",
    "run": "run a program with its torch.compile calls routed through compilehub",
    "check": "test a backend against what its manifest claims",
    "cache": "list or clear the stored decisions of backend='fastest'",
    "inspect": "show what a saved folder holds, and whether it can serve here",
    "bench": "measure backends against eager, and append the results to a file",
    "summary": "summarize benchmark results, and compare them with a baseline",
    "dashboard": "turn benchmark results into one self-contained web page",
}


def make_parser(chosen: Container[str] = _COMMANDS) -> argparse.ArgumentParser:
    """The parser, with the arguments of the `chosen` commands."""
    parser = argparse.ArgumentParser(prog="compilehub", description=compilehub.__doc__)
    version = compilehub.__version__  # type: ignore[attr-defined]
    parser.add_argument("--version", action="version", version=f"compilehub {version}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else [*argv]
    try:
        arguments = make_parser(argv[:1]).parse_args(argv)
        outcome = _run_command(arguments)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (compilehub.CompilehubError, OSError) as error:
        print(f"compilehub: error: {printable(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if callable(outcome):  # a user's program runs outside the `try`, so that it keeps its own errors
        return outcome()
    return outcome


def _run_command(arguments: argparse.Namespace) -> int | Callable[[], int]:
    """Run the chosen command. Returns its exit status, or for `run` the user's program."""
    command: Callable[[argparse.Namespace], int | Callable[[], int]] = arguments.run
    if arguments.command == "run":  # the user's program shows its warnings in Python's usual way
        return command(arguments)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        return command(arguments)


def _show_warning(message: object, *args: object, **kwargs: object) -> None:
    print(f"compilehub: warning: {printable(message)}", file=sys.stderr)
