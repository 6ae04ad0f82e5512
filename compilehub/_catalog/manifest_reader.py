"""Validating a manifest's keys. Unknown ones are kept aside, for `doctor` and `check` to name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import entrypoints
from packaging.requirements import InvalidRequirement, Requirement

from .._errors import CompilehubError, near_matches, unknown
from .manifest import SCHEMA, Capabilities, Export, Manifest, Target
from .operators import Limits, Operators, Values

Reader = Callable[[str, Any], Any]  # it checks the value of a key, and gives it in the form that we keep

# The schema that brought each key. A manifest of an older one is read without it, as that release read it.
_SINCE = {
    **dict.fromkeys(("operators", "export"), 2),
    **dict.fromkeys(("values", "operators.limits", "operators.rewrites"), 3),
    **{f"export.{key}": 3 for key in ("convert", "bake", "load_probe", "thread_safe", "after_fork")},
    **{f"export.{key}": 3 for key in ("build_probe", "fresh_outputs", "alignment")},
}
_FLOAT_DTYPES = ("float16", "bfloat16", "float32", "float64")
_OTHER_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "complex64", "complex128")
_KIND_NAMES = {str: "a string", int: "an integer", bool: "true or false", Mapping: "a table"}


def parse_manifest(table: Mapping[str, Any]) -> Manifest:
    """The manifest with these keys."""
    if not isinstance(table, Mapping):
        raise CompilehubError(f"a manifest is a mapping of keys to values, not {type(table).__name__}")
    schema = _typed("schema", _required(table, "schema", f"schema = {SCHEMA}"), int)
    if schema > SCHEMA:
        fault = f"its manifest has schema {schema} and this compilehub reads {SCHEMA}: upgrade compilehub"
        return Manifest(fault=fault)
    if schema < 1:
        raise CompilehubError(f"there is no schema {schema}; write schema = {SCHEMA}")
    if not _required(table, "devices", "a [devices] table such as cpu = 60"):
        raise CompilehubError("'devices' is empty; list at least one platform, such as cpu = 60")
    if "compile" in table and "dynamo_backend" in table:
        raise CompilehubError("'compile' and 'dynamo_backend' are both given; keep one")
    if "dynamo_backend" not in table and not ("export" in table and schema > 1):
        _required(table, "compile", "compile = \"module:function\", or 'dynamo_backend'")
    return _ManifestReader(schema).read(table)


class _ManifestReader:
    """The reading of one manifest's tables, with notes on the keys that it ignores."""

    def __init__(self, schema: int) -> None:
        self._schema = schema
        self._notes: list[str] = []

    def read(self, table: Mapping[str, Any]) -> Manifest:
        tables = {"operators": self._operators, "export": self._export, "values": self._values}
        fields = self._fields("", table, {**KEYS, **tables, "schema": _of(int), "capabilities": _of(Mapping)})
        del fields["schema"]
        declared = fields.pop("capabilities", {})
        manifest = Manifest(**fields)

        by_platform = {key: value for key, value in declared.items() if str(key).lower() in manifest.devices}
        shared = self._capabilities(Capabilities(), {k: v for k, v in declared.items() if k not in by_platform})
        narrowed = {key.lower(): self._capabilities(shared, value) for key, value in by_platform.items()}
        if manifest.only_exports:  # the hub hands it pieces, and an exported program has no backward
            manifest = replace(manifest, operators=manifest.operators or Operators())
            shared = replace(shared, training=False)
            narrowed = {platform: replace(can, training=False) for platform, can in narrowed.items()}
        return replace(manifest, capabilities=shared, platform_capabilities=narrowed, unknown_keys=tuple(self._notes))

    def _fields(self, name: str, table: Any, readers: Mapping[str, Reader], kind: str = "") -> dict[str, Any]:
        """The value of each known key of the table `name`. `kind` is what a note calls an unknown one."""
        fields = {}
        for key, value in _typed(name, table, Mapping).items():
            path = f"{name}.{key}" if name else key
            if key not in readers:
                self._notes.append(unknown(kind or (f"key of [{name}]" if name else "key"), key, readers))
            elif self._schema < _SINCE.get(path, 1):
                self._notes.append(f"[{path}] needs schema = {_SINCE[path]}")
            else:
                fields[key] = readers[key](path, value)
        return fields

    def _operators(self, name: str, table: Any) -> Operators:
        fields = self._fields(name, table, {**OPERATORS_KEYS, "limits": self._limits})
        if "supported" in fields and "unsupported" in fields:
            raise CompilehubError("[operators] has both 'supported' and 'unsupported'; keep one")
        if not fields.keys() & {"unsupported", "check", "limits", "rewrites"}:
            _required(table, "supported", 'supported = ["aten.add"] under [operators], or unsupported = []')
        return Operators(**fields)

    def _limits(self, name: str, tables: Any) -> tuple[Limits, ...]:
        return tuple(Limits(**self._fields(name, table, LIMITS_KEYS)) for table in _typed(name, tables, list | tuple))

    def _export(self, name: str, table: Any) -> Export:
        export = Export(**self._fields(name, table, EXPORT_KEYS))
        if export.build and export.convert:
            raise CompilehubError("[export] has both 'build' and 'convert'; keep one")
        if not export.convert:
            _required(table, "build", 'build = "module:function" under [export]')
        if export.convert or export.bake or export.after_fork == "reload":
            _required(table, "load", 'load = "module:function" under [export]')
        return export

    def _values(self, name: str, table: Any) -> Values:
        return Values(**self._fields(name, table, VALUES_KEYS))

    def _capabilities(self, base: Capabilities, table: Any) -> Capabilities:
        return replace(base, **self._fields("capabilities", table, CAPABILITIES_KEYS, "capability"))


def _required(table: Mapping[str, Any], key: str, remedy: str) -> Any:
    if key not in table:
        near = near_matches(key, map(str, table), cutoff=0.8)
        raise CompilehubError(f"{key!r} is missing; " + (f"is {near[0]!r} a typo?" if near else f"add {remedy}"))
    return table[key]


def _typed(key: str, value: Any, kind: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is int):
        raise CompilehubError(f"{key!r} must be {_KIND_NAMES.get(kind, 'a list')}, not {value!r}")
    return value


def _of(kind: Any) -> Reader:
    return lambda key, value: _typed(key, value, kind)


def _at_least(least: int) -> Reader:
    def read(key: str, value: Any) -> int:
        if _typed(key, value, int) < least:
            raise CompilehubError(f"{key!r} must be {least} or more, not {value}")
        return int(value)

    return read


def _one_of(*choices: object) -> Reader:
    def read(key: str, value: Any) -> Any:
        if value not in choices:
            raise CompilehubError(unknown(f"value of {key!r}:", value, map(str, choices)))
        return value

    return read


def _table_of(read_value: Reader) -> Reader:
    def read(key: str, table: Any) -> Mapping[str, Any]:
        entries = _typed(key, table, Mapping).items()
        return MappingProxyType({_typed(key, name, str): read_value(f"{key}.{name}", value) for name, value in entries})

    return read


def _dtypes(kind: str, known: tuple[str, ...]) -> Reader:
    def read(key: str, value: Any) -> tuple[str, ...]:
        names = tuple(name.removeprefix("torch.") for name in _strings(key, value))
        for name in names:
            if name not in known and not name.startswith(("float8_", "float4_")):
                raise CompilehubError(unknown(kind, name, known))
        return names

    return read


def _strings(key: str, value: Any) -> tuple[str, ...]:
    return tuple(_typed(key, item, str) for item in _typed(key, value, list | tuple))


def _devices(key: str, table: Any) -> Mapping[str, int]:
    priorities = _table_of(_at_least(0))(key, table)
    return MappingProxyType({name.strip().lower(): priority for name, priority in priorities.items()})


def _platforms(key: str, names: Any) -> tuple[str, ...]:
    return tuple(name.lower() for name in _strings(key, names))


def _target(key: str, value: Any) -> Any:
    if callable(value):
        return value
    try:
        if entrypoints.EntryPoint.from_string(_typed(key, value, str), key).object_name:
            return value
    except entrypoints.BadEntryPoint:
        pass
    raise CompilehubError(f'{key!r} must look like "package.module:function", not {value!r}')


def _rewrites(key: str, value: Any) -> Any:
    return value if isinstance(value, Mapping) else _target(key, value)


def _requirements(key: str, value: Any) -> tuple[str, ...]:
    lines = _strings(key, value)
    for line in lines:
        try:
            Requirement(line)
        except InvalidRequirement:
            raise CompilehubError(f'{key!r} holds {line!r}; write requirements such as "acme>=1.2"') from None
    return lines


def _spmd(key: str, value: Any) -> Mapping[str, Target]:
    targets: Mapping[str, Target] = _table_of(_target)(key, value)
    _required(targets, "enter", 'enter = "module:function" under [spmd]')
    return targets


def _variant(key: str, table: Any) -> Mapping[str, Any]:
    if not _typed(key, table, Mapping).keys() & {"mode", "options"}:
        raise CompilehubError(f"{key!r} changes nothing; give it a 'mode' or an 'options' table")
    return {name: read(f"{key}.{name}", table[name]) for name, read in _VARIANT_KEYS.items() if name in table}


def _patterns(key: str, value: Any) -> tuple[str, ...]:
    """Operators' patterns. `register` may be given the operators themselves."""
    return _strings(key, [str(item) if callable(item) else item for item in _typed(key, value, list | tuple)])


def _patterns_or_switch(key: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("*",) if value else ()
    return _patterns(key, value)


KEYS: dict[str, Reader] = {
    "devices": _devices,
    "summary": _of(str),
    "compile": _target,
    "dynamo_backend": _of(str),
    "imports": _strings,
    "requires": _requirements,
    "install": _of(str),
    "probe": _target,
    "check_options": _target,
    "warmup": _target,
    "spmd": _spmd,
    "env": _table_of(_of(str)),
    "options": _of(Mapping),
    "variants": _table_of(_variant),
    "weights": _one_of("inputs", "either", "baked"),
    "measure": _of(bool),
}
CAPABILITIES_KEYS: dict[str, Reader] = {
    **dict.fromkeys(("training", "dynamic_shapes", "mutation", "collectives", "random", "custom_ops"), _of(bool)),
    "dtypes": _dtypes("floating-point type", _FLOAT_DTYPES),
}
OPERATORS_KEYS: dict[str, Reader] = {
    "supported": _patterns,
    "unsupported": _patterns,
    "check": _target,
    "min_piece": _at_least(1),
    "whole_first": _of(bool),
    "rewrites": _rewrites,
}
LIMITS_KEYS: dict[str, Reader] = {
    "operators": _patterns,
    "dtypes": _dtypes("type", _FLOAT_DTYPES + _OTHER_DTYPES),
    "tensor_dtypes": _dtypes("type", _FLOAT_DTYPES + _OTHER_DTYPES),
    **dict.fromkeys(("empty", "zero_dim", "promotion", "strided", "dynamic_shapes"), _of(bool)),
    "largest_rank": _at_least(0),
    "default_arguments": _strings,
    "given_arguments": _strings,
    "non_negative": _strings,
    "first_result_only": _of(bool),
}
EXPORT_KEYS: dict[str, Reader] = {
    **dict.fromkeys(("build", "convert", "load", "bake", "build_probe", "load_probe"), _target),
    "thread_safe": _of(bool),
    "fresh_outputs": _of(bool),
    "alignment": _one_of(1, 2, 4, 8, 16, 32, 64),  # torch's own memory has no more
    "after_fork": _one_of("works", "reload", "unusable"),
}
VALUES_KEYS: dict[str, Reader] = {
    "non_finite": _patterns_or_switch,
    "tiny_numbers": _of(bool),
    "largest_integer": _at_least(127),
    "largest_size": _at_least(2),
    "checks_indices": _of(bool),
    "keeps_asserts": _of(bool),
}
_VARIANT_KEYS: dict[str, Reader] = {
    "mode": _of(str),
    "options": _of(Mapping),
    "precision": _of(str),
    "if_weights_fit_16_bits": _of(bool),
    "only_inference": _of(bool),
    "probe": _target,
    "requires": _requirements,
    "install": _of(str),
    "devices": _platforms,
}
