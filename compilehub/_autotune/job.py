"""A task as it goes to a worker, and what the worker does with it."""

import functools
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from .. import _torch
from .._catalog import registry, selection, settings
from .._errors import BadInput, CompilehubError
from .._lower.runner import reload_runners
from .._search import contention, timing
from .._search.race import TIMING
from .._tune.examples import Example
from .._tune.purity import NotExportable
from .._tune.steps import why_not_saveable
from .._tune.task import Task
from .._tune.tuning import Tuning
from .._util import child
from .._util.device import Device
from .._util.memory import release_memory
from . import entry, sending

STEP = "step"  # the kind of message in which a worker names each step


@dataclass(frozen=True)
class ProcessSettings:
    """The settings of the serving process that a worker needs in order to build as that process would."""

    threads: int
    default_dtype: torch.dtype
    tf32: tuple[bool, bool]
    variables: Mapping[str, str]  # ours, which may change from task to task
    folder: str
    preferences: Any
    registered: Mapping[str, Any]  # the table of each backend that was given to `register`

    @staticmethod
    def current() -> "ProcessSettings":
        variables = {name: value for name, value in os.environ.items() if name.startswith("COMPILEHUB_")}
        registered = {name: backend._table for name, backend in registry._registered.items()}
        # A backend without [export] is never tried, so its functions need not be sent.
        registered.update({name: None for name, table in registered.items() if not (table and table.get("export"))})
        return ProcessSettings(
            threads=torch.get_num_threads(),
            default_dtype=torch.get_default_dtype(),
            tf32=_torch.tf32_settings(),
            variables=variables,
            folder=os.getcwd(),
            preferences=dict(selection._preferences),
            registered=registered,
        )

    def apply(self) -> None:
        torch.set_num_threads(self.threads)
        torch.set_default_dtype(self.default_dtype)
        _torch.set_tf32_settings(*self.tf32)
        for name in [name for name in os.environ if name.startswith("COMPILEHUB_")]:
            del os.environ[name]
        os.environ.update(self.variables)
        os.chdir(self.folder)
        settings._read_file.cache_clear()
        selection._preferences.clear()
        selection._preferences.update(self.preferences)
        registry._registered.clear()
        for name, table in self.registered.items():
            if table:
                registry.register(name, table)
            else:
                registry._registered[name] = registry.undeclared(name)


def send(task: Task, folder: Path) -> None:
    """Write the task's model and examples. Keys and templates name classes in a way that holds in one process only."""
    arguments = [example.arguments() for example in task.examples]
    sending.send((replace(task, examples=()), arguments, ProcessSettings.current()), folder)


def run(sent: Path, ruled_out: Mapping[str, tuple[str, str]], folder: Path) -> tuple[str, Any]:
    """In the worker: carry out a task that was sent, and write its entry into `folder`.

    Returns:
        "covered" and the positions of those examples; or "refused", "bad input" or "unsaveable", and the reason.
    """
    warnings.simplefilter("ignore")
    try:
        with torch.no_grad():
            return _run(sent, ruled_out, folder)
    except NotExportable as error:
        return "refused", str(error)
    except BadInput as error:
        return "bad input", str(error)
    finally:
        release_memory()


def _run(sent: Path, ruled_out: Mapping[str, tuple[str, str]], folder: Path) -> tuple[str, Any]:
    task, arguments, process_settings = sending.receive(sent)
    process_settings.apply()
    task = replace(task, examples=list(map(Example.of, arguments)), ruled_out=ruled_out)
    with task.device.as_current():
        try:
            outcome = Tuning(task, functools.partial(_begin, process_settings.threads, task.device)).run()
        finally:
            _exit_after_device_assert(task.device)
    for raced in outcome.exports:
        assert raced.ranking.winner
        module = raced.ranking.winner.build.module
        obstacle = module and why_not_saveable(module)
        if obstacle:
            return "unsaveable", obstacle
    try:
        entry.write(task, outcome, folder)
    except NotExportable as error:
        raise CompilehubError(f"it does not answer a made-up call as it does the examples: {error}") from None
    return "covered", outcome.covered


def _exit_after_device_assert(device: Device) -> None:
    """Exit if a device assert has made the GPU unusable. The parent then rules out the backend that was running."""
    try:
        timing.synchronize(None, device)
    except RuntimeError:
        os._exit(1)


def _begin(threads: int, device: Device, step: str) -> None:
    """Tell the parent of a step. Where the cores are busy, the candidates are timed on one thread."""
    _exit_after_device_assert(device)
    child.tell(STEP, step)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    if step == TIMING and contention.find_whether_shared():
        torch.set_num_threads(1)
    if torch.get_num_threads() != before:
        reload_runners()
