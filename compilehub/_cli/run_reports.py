"""The report of `compilehub run`: gathering it from the program's processes, and writing it at the end."""

import atexit
import contextlib
import json
import multiprocessing.util
import os
import pickle
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import compilehub

from .._records.log import listeners
from .._records.report import process_decisions
from .._util.files import drafting
from .._util.scratch import Scratch

FOLDER = "_COMPILEHUB_RUN_FOLDER"  # the variables that tell a worker where to report, and which backend to use
BACKEND = "_COMPILEHUB_RUN_BACKEND"
_STARTUP = Path(__file__).with_name("run_startup.py")


class ProgramReport:
    """The report of this process and its workers. It goes to `path`, or else to stderr."""

    def __init__(self, path: Path | None, backend: str | None) -> None:
        if path and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            path = path.with_suffix(f".rank{os.environ.get('RANK', '0')}{path.suffix}")
        self._path = path
        self._pid = os.getpid()
        self._folder = Scratch()
        (self._folder.path / "sitecustomize.py").write_bytes(_STARTUP.read_bytes())
        os.environ.update({FOLDER: str(self._folder.path), BACKEND: backend or ""})
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._folder.path), os.environ.get("PYTHONPATH")]))
        report_to_parent(unless_pid=self._pid)
        atexit.register(self.write)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, number: int, frame: Any) -> None:
        try:
            self.write()
        finally:
            if signal.getsignal(number) == self._on_sigterm:  # or else the program's own handler has called this one
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

    def write(self) -> None:
        if os.getpid() != self._pid:  # a forked child inherits the handlers
            return
        report = self._gathered()
        if self._path:
            text = json.dumps(report.to_dict(), indent=2) if self._path.suffix == ".json" else str(report)
            try:
                self._path.write_text(text + "\n", encoding="utf-8")
                return
            except OSError as error:
                print(f"compilehub: cannot write {self._path}: {error.strerror}", file=sys.stderr)
        with contextlib.suppress(RuntimeError):  # a signal may come in the middle of a print
            sys.stdout.flush()
        os.write(2, f"\n{report}\n".encode(errors="replace"))  # in one piece, as ranks share the terminal

    def _gathered(self) -> compilehub.Report:
        own = compilehub.report()
        workers = {file.stem: pickle.loads(file.read_bytes()) for file in sorted(self._folder.path.glob("*.report"))}
        graphs = list(own.graphs)
        for pid, theirs in workers.items():
            graphs += [replace(each, frame=f"{each.frame} [worker {pid}]") for each in theirs.graphs]
        reports = [each for each in (own, *workers.values()) if each.graphs] or [own]
        notes = dict.fromkeys(note for each in reports for note in each.notes)
        breaks = dict.fromkeys(place for each in reports for place in each.graph_breaks)
        return replace(own, graphs=graphs, notes=list(notes), graph_breaks=list(breaks))


def report_to_parent(unless_pid: int | None = None) -> None:
    """Have this process, and any that is forked from it, leave its report at each decision and at its end."""
    folder = Path(os.environ[FOLDER])

    def leave_report() -> None:
        if os.getpid() != unless_pid and process_decisions and folder.exists():
            with contextlib.suppress(OSError), drafting(folder / f"{os.getpid()}.report") as draft:
                draft.write_bytes(pickle.dumps(compilehub.report()))

    def in_new_process(_: object) -> None:  # multiprocessing's forked workers skip `atexit`
        multiprocessing.util.Finalize(None, leave_report, exitpriority=0)

    listeners.append(leave_report)
    atexit.register(leave_report)
    multiprocessing.util.register_after_fork(leave_report, in_new_process)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=process_decisions.clear)  # those are the parent's to report
