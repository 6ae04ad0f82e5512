"""A build in a folder, whether a user's or the cache's: opening a private copy of it."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from .._builds.build import Build
from .._catalog.registry import Backend
from .._graphs.sizes import Sizes
from .._lower.runner import Runner
from .._util.device import Device
from .._util.scratch import Scratch
from . import folder_index, steps


class StoredBuild:
    """A private copy of one build's files, whose checksums are those of the `index`.

    Args:
        subfolder: Where they are in the folder at `path`.
        graph: The steps of its call.
    """

    def __init__(self, path: Path, index: Mapping[str, Any], subfolder: str, graph: Mapping[str, Any]) -> None:
        self._graph = graph
        self._files = {name: Scratch() for name in _files_named(graph)}
        for name, scratch in self._files.items():
            folder_index.copy_files(path, index, str(PurePosixPath(subfolder, name)), scratch.path)

    def open(self, backend: Backend, device: Device, is_only_answer: bool = False) -> Build:
        """Load it into its runtime. With `is_only_answer`, no plain model stands behind it."""

        def open_piece(name: str, count: int | None, sizes: Sizes | None) -> Runner:
            runner = Runner(backend, None, self._files[name], count, sizes)
            runner.is_only_answer = is_only_answer
            return runner

        with device.as_current():
            module = steps.read(self._graph, lambda name: (self._files[name].path / name).read_bytes(), open_piece)
        return Build(module.forward, keeps_strides=True, module=module)


def _files_named(graph: Mapping[str, Any]) -> list[str]:
    names = [step[key] for step in graph["steps"] for key in ("piece", "tensor") if key in step]
    return names + [name for step in graph["steps"] if "graph" in step for name in _files_named(step["graph"])]
