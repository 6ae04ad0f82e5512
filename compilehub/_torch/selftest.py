"""The self-test: whether Dynamo can be imported, and whether this torch has every private name that we rely on."""

import functools
import importlib
import pkgutil
from pathlib import Path

import torch

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .private_names import ATTRIBUTES, NAMES_IN_CODE, RARE_ATTRIBUTES, missing_attributes, missing_from_code, resolve
from .workarounds import WORKAROUNDS

_REMEDY = "upgrade compilehub, or install a torch that it is tested with, such as 2.13"
_MOST_NAMES_SHOWN = 3


@functools.cache
def dynamo_fault() -> CompilehubError | None:
    """The reason, with its remedy, that nothing can be compiled in this process. None where all is well.

    It imports Dynamo and compiles nothing. It runs once: a second import would trip over the remains of a failed one.
    """
    try:
        importlib.import_module("torch._dynamo")
        missing = _missing_at_import() or _missing_from_tables()
    except PLUGIN_FAULTS as error:
        remedy = "check that TORCHINDUCTOR_CACHE_DIR is writable"
        fault = CompilehubError(f"importing Dynamo raised {summarize(error)}; {remedy}")
        fault.__cause__ = error
        return fault
    return CompilehubError(_describe(missing)) if missing else None


def self_test() -> str | None:
    """What is wrong with this torch, with the remedy, or None. It checks rarely used names too, for `doctor`."""
    fault = dynamo_fault()
    if fault is not None:
        return str(fault)
    missing = []
    for owner, names in RARE_ATTRIBUTES.items():
        if resolve(owner) is not None:
            missing += missing_attributes(owner, names)
    for workaround in WORKAROUNDS:
        may_have_bug = any(torch.__version__ >= version for version in workaround.versions)
        if may_have_bug and resolve(workaround.target) is None:
            missing.append(workaround.target)
    return _describe(missing) if missing else None


def _missing_at_import() -> list[str]:
    """Import each module of this package. Returns the name that the first to fail could not find in torch."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        try:
            importlib.import_module(f"{__package__}.{module.name}")
        except (ImportError, AttributeError) as error:
            return [f"a name ({summarize(error)})"]
    return []


def _missing_from_tables() -> list[str]:
    missing = []
    for owner, names in ATTRIBUTES.items():
        missing += missing_attributes(owner, names)
    for function, names in NAMES_IN_CODE.items():
        missing += missing_from_code(function, names)
    release = ".".join(torch.__version__.split(".")[:2])
    for workaround in WORKAROUNDS:
        if release in workaround.versions and resolve(workaround.target) is None:
            missing.append(workaround.target)
    return missing


def _describe(missing: list[str]) -> str:
    shown = ", ".join(missing[:_MOST_NAMES_SHOWN])
    if len(missing) > _MOST_NAMES_SHOWN:
        shown += f" and {len(missing) - _MOST_NAMES_SHOWN} more"
    return f"unsupported torch {torch.__version__}: it lacks {shown}, which compilehub relies on; {_REMEDY}"
