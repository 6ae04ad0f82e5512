"""What `compilehub run` gives its program's Python workers as their `sitecustomize`.

It takes `torch.compile` over once torch has been imported, so a worker that never imports torch pays nothing.
"""

import functools
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class _AfterTorch:
    """A finder that finds torch as the others do, and adds a step to its import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or importlib.util.find_spec("compilehub") is None:  # it may be another environment's Python
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:  # a library may have asked only to see whether torch is installed, with the import still to come
            sys.meta_path.insert(0, self)
        if spec:
            import_torch = spec.loader.exec_module

            def import_and_take_over(module: Any) -> None:
                import_torch(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    _take_over()

            spec.loader.exec_module = import_and_take_over
        return spec


def _take_over() -> None:
    import torch

    original = torch.compile
    routed: list[Any] = []

    # compilehub is imported only at the first compile, since it may be what is importing torch.
    @functools.wraps(original)
    def first_compile(*args: Any, **kwargs: Any) -> Any:
        from compilehub._api.takeover import take_over
        from compilehub._cli import run_reports

        if not routed:
            current = torch.compile
            torch.compile = original
            take_over(os.environ.get(run_reports.BACKEND) or None)
            run_reports.report_to_parent()
            routed.append(torch.compile)
            if current is not first_compile:  # the program has wrapped this one
                torch.compile = current
        return routed[0](*args, **kwargs)

    torch.compile = first_compile


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if not os.path.basename(folder).startswith("compilehub-scratch-")]
    spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterTorch())
    _run_the_hidden_sitecustomize()
