"""The settings of a model as text that means the same in another process, by which `load` knows the saved model."""

import collections
import enum
import hashlib
import inspect
import sys
import textwrap
import tokenize
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy
import torch
from torch import nn

from .._graphs.tensors import storage_key
from .arguments import is_from_library
from .dict_entries import ABSENT
from .followed import PLAIN
from .identity import Keys, Opaque, checksum_of
from .interest import Interest
from .inventory import ENVIRONMENT
from .reads import is_models_code
from .setting_paths import by_every_path, original_of, without_addresses
from .steps import bytes_of

CODE = f"code for {sys.implementation.cache_tag}"  # each release of Python has other bytecode
SOURCE = "source code"  # it stands in for the bytecode under another release
_ROOTS = ("model.", "hook ", "function ", ENVIRONMENT)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")  # some releases of Python inline them
_ORIGINS = ("_version", "_path", "_hash")  # how a model library names where a model came from
_NAMES_OF_PLACES = ("__doc__", "__file__", "__module__", "__name__", "__qualname__")


def settings_of(
    model: nn.Module, values: Mapping[str, Any], tensors: Mapping[str, torch.Tensor], interest: Interest
) -> dict[str, str]:
    """The text of each setting among an inventory's `values` and `tensors`, by path. Stored weights are left out."""
    own_code = interest.own_code()
    modules = tuple({f"{namespace.get('__name__')}:" for _, namespace in own_code})
    starts = (*_ROOTS, *modules, *_own_classes(values), *_own_imports(values), *interest.queries)
    codes = {code for code, _ in own_code}
    texts = {}
    for path, value in values.items():
        if path.startswith(starts) and not path.endswith(_NAMES_OF_PLACES):
            is_of_library = _is_held_by_library(path, values)
            text = _text_of(original_of(value, values), is_of_library)
            if text and not (is_of_library and path.endswith(_ORIGINS)):
                texts[path] = text
            if _is_table(path, value, values):
                texts[f"{path}.keys()"] = str(value[1])
        if isinstance(value, Opaque) and isinstance(value.value, types.CodeType) and value.value in codes:
            texts[f"{path} ({CODE})"] = checksum_of(value)
    texts.update(_members_of(values, interest))
    texts.update(_names_in_modules(values, interest))
    texts.update(dict.fromkeys(_names_of_functions(code for code, _ in own_code), ""))

    stored = {storage_key(value) for value in model.state_dict().values() if torch.is_tensor(value)}
    for path, tensor in tensors.items():
        if storage_key(tensor) not in stored:
            texts[path] = _rough_contents(tensor)
            texts[f"{path}, {_where_exact(tensor)},"] = _exact_contents(tensor)
    texts = by_every_path(texts, values, [path for path in values if path.startswith(starts)])
    return without_addresses(texts | _globals_by_name(texts, modules))


def _names_of_functions(codes: Iterable[types.CodeType]) -> Iterator[str]:
    """A name for each function's bytecode and for its source, with a checksum. Each kind also has a heading."""
    yield CODE
    yield SOURCE
    for code in codes:
        yield f"{CODE}: {code.co_name} ({checksum_of(code)})"
        lines = _source_lines(code)
        if lines:
            yield f"{SOURCE}: {code.co_name} ({checksum_of(lines)})"


def _source_lines(code: types.CodeType) -> list[str]:
    """The function's lines, without blank ones and whole-line comments. Empty if it has no source of its own."""
    if code.co_name in _COMPREHENSIONS:
        return []
    try:
        lines = textwrap.dedent(inspect.getsource(code)).splitlines()
    except (OSError, SyntaxError, tokenize.TokenError):
        return []
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]


def _members_of(values: Mapping[str, Any], interest: Interest) -> dict[str, str]:
    """Which submodules the calls go through, and where each attribute that they ask the model for is found."""
    own = [path for path in values if f"{path}.".startswith("model.") and not _is_held_by_library(f"{path}.", values)]
    texts = {path: str(values[path]) for path in own if path.endswith("._modules") and type(values[path]) is list}
    for path in own:
        kind = values[path][0] if isinstance(values[path], tuple) else None
        if not isinstance(kind, type):
            continue
        asked = interest.asked_of.get(path, set())
        if issubclass(kind, nn.Module):
            asked = asked | {"forward"}
        for name in asked:
            texts[f"the source of {path}.{name}"] = _source_of(path, kind, name, values)
    return texts


def _source_of(path: str, kind: type, name: str, values: Mapping[str, Any]) -> str:
    """Whether the object itself has an attribute, or else which of the model's classes has."""
    if f"{path}.{name}" in values:
        return "itself"
    return next((base.__name__ for base in kind.mro() if name in vars(base) and _is_own_class(base)), "")


def _names_in_modules(values: Mapping[str, Any], interest: Interest) -> dict[str, str]:
    """Whether each of the model's modules has the names that the calls look up with `getattr` or `hasattr`."""
    held = [value.value for value in values.values() if isinstance(value, Opaque)]
    modules = [each for each in held if inspect.ismodule(each) and is_models_code(vars(each))]
    return {
        f"whether there is {module.__name__}.{name}": str(name in vars(module))
        for module in modules
        for name in interest.names_asked
    }


def _is_own_class(kind: type) -> bool:
    home = sys.modules.get(kind.__module__)
    return home is not None and is_models_code(vars(home))


def _own_classes(values: Mapping[str, Any]) -> set[str]:
    """How the paths of the attributes of the model's classes begin."""
    held = [value[1] for value in values.values() if isinstance(value, tuple)]
    classes = [each.value for each in held if isinstance(each, Opaque) and isinstance(each.value, type)]
    return {f"{kind.__name__}." for kind in classes if _is_own_class(kind)}


def _own_imports(values: Mapping[str, Any]) -> list[str]:
    """How the paths begin of what the calls import from the model's modules."""
    imported = {path: value.value for path, value in values.items() if isinstance(value, Opaque)}
    modules = {path: each for path, each in imported.items() if path.startswith("import ") and inspect.ismodule(each)}
    return [f"{path}." for path, module in modules.items() if is_models_code(vars(module))]


def _is_table(path: str, value: Any, values: Mapping[str, Any]) -> bool:
    """Whether the entry is a dict of the model's settings. A cache has other keys than strings, and holds tensors."""
    keys = value[1] if isinstance(value, tuple) else None
    if not isinstance(keys, Keys) or _is_held_by_library(path, values) or not set(map(type, keys)) <= set(PLAIN):
        return False
    has_only_names = all(type(key) is str for key in keys)
    return has_only_names or all(_text_of(values.get(f"{path}[{key!r}]"), False) for key in keys)


def _globals_by_name(texts: Mapping[str, str], modules: tuple[str, ...]) -> dict[str, str]:
    """The globals again, without their module's name. A script has another when it is imported."""
    names = {path: path.partition(":")[2] for path in texts if path.startswith(modules)}
    counts = collections.Counter(names.values())
    return {f"the global {name}": texts[path] for path, name in names.items() if counts[name] == 1}


def _is_held_by_library(path: str, values: Mapping[str, Any]) -> bool:
    """Whether a model library's object holds the value. Other objects than plain data may differ by its release."""
    holder = values.get(path.rpartition(".")[0])
    module = getattr(holder[0], "__module__", "") if isinstance(holder, tuple) else ""
    return is_from_library(module)


def _text_of(value: Any, only_data: bool) -> str | None:
    """An inventory's entry as text, if it is data, a function or a layer."""
    if isinstance(value, Opaque):
        is_left_out = only_data and not inspect.isroutine(value.value)
        return None if is_left_out else _text_of_object(value.value)
    kind, contents = value if isinstance(value, tuple) else (None, None)
    if not isinstance(kind, type):
        return None
    if kind in (*PLAIN, types.FunctionType):
        return str(contents)
    if issubclass(kind, nn.Module) and not _is_own_class(kind):
        return kind.__name__
    if only_data:
        return None
    named = contents.value if issubclass(kind, type) and isinstance(contents, Opaque) else kind
    if isinstance(named, type) and _is_own_class(named) and not issubclass(kind, enum.Enum | int | float | str):
        return " ".join(base.__name__ for base in named.__mro__ if _is_own_class(base))
    if kind in (list, tuple) or issubclass(kind, enum.Enum | int | float | str):
        return str(contents)
    if kind in (set, frozenset) and all(type(member) in PLAIN for member in contents):
        return checksum_of(contents)
    if kind is numpy.ndarray and contents[1].kind in "biuf":
        shape, dtype, data = contents
        return _rough_contents(torch.tensor(numpy.frombuffer(data, dtype).astype(float), device="cpu").view(shape))
    return None


def _text_of_object(value: Any) -> str | None:
    """The name of a function, or the text of a value such as a slice or a NumPy number. A model may change devices."""
    if value is ABSENT:
        return "absent"
    if inspect.isroutine(value):
        return getattr(value, "__name__", None)
    text = str(value)
    is_of_process = " at 0x" in text or isinstance(value, types.ModuleType | types.CodeType | torch.device)
    return None if is_of_process else text


def _rough_contents(tensor: torch.Tensor) -> str:
    """A weighted sum to four digits, since another processor may round a computed table otherwise."""
    values = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    values = values.detach().cpu().double().flatten().nan_to_num(0, 1e30, -1e30)
    places = torch.linspace(1, 2, len(values), dtype=torch.float64, device="cpu")
    return f"{list(tensor.shape)} {float(((values.abs() + values / 2) * places).sum()):.3e}"


def _exact_contents(tensor: torch.Tensor) -> str:
    return hashlib.sha256(bytes_of(tensor)).hexdigest()


def _where_exact(tensor: torch.Tensor) -> str:
    """Where a table that the model has computed must come out the very same."""
    if not tensor.dtype.to_real().is_floating_point:
        return "of integers"
    return f"as made by torch {torch.__version__} with {torch.backends.cpu.get_cpu_capability()}"
