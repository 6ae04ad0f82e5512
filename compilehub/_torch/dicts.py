"""The version of a dict, which torch keeps for Dynamo's guards. This does not import Dynamo."""

import sys
from collections.abc import Callable
from typing import Any

import torch


def _new_version(holder: dict[Any, Any]) -> object:
    return object()


# A value that changes with any write to the dict. From Python 3.12 on, `update` of an empty dict is an exception.
dict_version: Callable[[dict[Any, Any]], object] = torch._C._dynamo.guards.dict_version
if sys.version_info[:3] == (3, 13, 0):  # it misses writes to attributes: github.com/python/cpython/issues/125608
    dict_version = _new_version
