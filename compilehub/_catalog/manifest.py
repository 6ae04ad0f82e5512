"""What a backend declares about itself, validated. Nothing here imports the backend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any

import entrypoints
from packaging.requirements import InvalidRequirement, Requirement

from .._errors import CompilehubError, near_matches, unknown
from .operators import Operators

SCHEMA = 2
_SINCE_SCHEMA_2 = ("operators", "export")
EAGER, CPU, FASTEST, HUB = RESERVED = ("eager", "cpu", "fastest", "compilehub")
ANY_DEVICE = "*"

Target = str | Callable[..., Any]  # "module:attribute", or the object itself

_EXPORT = ("build", "load")
_FLOAT_DTYPES = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class Capabilities:
    """What a backend can take. A manifest narrows; `dtypes=None` means every floating-point type."""

    training: bool = True
    dynamic_shapes: bool = True
    mutation: bool = True
    collectives: bool = True
    random: bool = True
    custom_ops: bool = True
    dtypes: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Manifest:
    """A backend's declarations. docs/writing-a-backend.md describes each key. With a `fault`, it is unusable."""

    devices: Mapping[str, int] = field(default_factory=dict)
    summary: str = ""
    compile: Target | None = None
    dynamo_backend: str | None = None
    imports: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    install: str = ""
    probe: Target | None = None
    check_options: Target | None = None
    warmup: Target | None = None
    spmd: Mapping[str, Target] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    weights: str = "inputs"
    measure: bool = True
    operators: Operators | None = None
    export: Mapping[str, Target] = field(default_factory=dict)
    capabilities: Capabilities = Capabilities()
    platform_capabilities: Mapping[str, Capabilities] = field(default_factory=dict)
    unknown_keys: tuple[str, ...] = ()
    fault: str | None = None

    def capabilities_on(self, platform: str) -> Capabilities:
        return self.platform_capabilities.get(platform, self.capabilities)

    def takes(self, exported: bool) -> bool:
        """Whether it takes exported programs, or else Dynamo's graphs."""
        return bool(self.export) if exported else not self.export or bool(self.compile or self.dynamo_backend)

    def accepts(self, platform: str) -> bool:
        return platform in self.devices or ANY_DEVICE in self.devices


def parse_manifest(table: Mapping[str, Any]) -> Manifest:
    """Validate a manifest's keys. Unknown ones are kept aside, for `doctor` and `check` to name."""
    if not isinstance(table, Mapping):
        raise CompilehubError(f"a manifest is a mapping of keys to values, not {type(table).__name__}")
    schema = _typed("schema", _required(table, "schema", f"schema = {SCHEMA}"), int)
    if schema > SCHEMA:
        return Manifest(
            fault=f"its manifest has schema {schema} and this compilehub reads {SCHEMA}: upgrade compilehub"
        )
    if schema < 1:
        raise CompilehubError(f"there is no schema {schema}; write schema = {SCHEMA}")
    if not _required(table, "devices", "a [devices] table such as cpu = 60"):
        raise CompilehubError("'devices' is empty; list at least one platform, such as cpu = 60")
    if "compile" in table and "dynamo_backend" in table:
        raise CompilehubError("'compile' and 'dynamo_backend' are both given; keep one")
    if "dynamo_backend" not in table and not ("export" in table and schema > 1):
        _required(table, "compile", "compile = \"module:function\", or 'dynamo_backend'")

    too_new = [key for key in _SINCE_SCHEMA_2 if key in table and schema < 2]  # ignored, as release 0.1 ignored them
    values = {key: read(key, table[key]) for key, read in _READERS.items() if key in table and key not in too_new}
    known = [*_READERS, "schema", "capabilities"]
    strays = [unknown("key", key, known) for key in table if key not in known]
    strays += [f"[{key}] needs schema = 2" for key in too_new]
    strays += [unknown("key of [export]", k, _EXPORT) for k in values.get("export", ()) if k not in _EXPORT]
    if "operators" in values:
        strays += [unknown("key of [operators]", k, _OPERATORS) for k in table["operators"] if k not in _OPERATORS]
    declared = _typed("capabilities", table.get("capabilities", {}), Mapping)
    narrowed = {key: value for key, value in declared.items() if str(key).lower() in values["devices"]}
    shared = _capabilities(Capabilities(), {k: v for k, v in declared.items() if k not in narrowed}, strays)
    return Manifest(
        **values,
        capabilities=shared,
        platform_capabilities={key.lower(): _capabilities(shared, value, strays) for key, value in narrowed.items()},
        unknown_keys=tuple(strays),
    )


def load_target(target: Target) -> Any:
    """The object that a manifest names, imported."""
    return entrypoints.EntryPoint.from_string(target, "target").load() if isinstance(target, str) else target


def _required(table: Mapping[str, Any], key: str, remedy: str) -> Any:
    if key not in table:
        near = near_matches(key, map(str, table), cutoff=0.8)
        raise CompilehubError(f"{key!r} is missing; " + (f"is {near[0]!r} a typo?" if near else f"add {remedy}"))
    return table[key]


def _typed(key: str, value: Any, kind: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is int):
        wanted = {str: "a string", int: "an integer", bool: "true or false", Mapping: "a table"}.get(kind, "a list")
        raise CompilehubError(f"{key!r} must be {wanted}, not {value!r}")
    return value


def _of(kind: Any) -> Callable[[str, Any], Any]:
    return lambda key, value: _typed(key, value, kind)


def _table_of(read: Callable[[str, Any], Any]) -> Callable[[str, Any], Mapping[str, Any]]:
    return lambda key, table: MappingProxyType(
        {_typed(key, name, str): read(f"{key}.{name}", value) for name, value in _typed(key, table, Mapping).items()}
    )


def _strings(key: str, value: Any) -> tuple[str, ...]:
    return tuple(_typed(key, item, str) for item in _typed(key, value, list | tuple))


def _priority(key: str, value: Any) -> int:
    if _typed(key, value, int) < 0:
        raise CompilehubError(f"{key!r} must be 0 or more, not {value}")
    return int(value)


def _devices(key: str, table: Any) -> Mapping[str, int]:
    return MappingProxyType({name.strip().lower(): value for name, value in _table_of(_priority)(key, table).items()})


def _platforms(key: str, names: Any) -> tuple[str, ...]:
    return tuple(map(str.lower, _strings(key, names)))


def _target(key: str, value: Any) -> Any:
    if callable(value):
        return value
    try:
        if entrypoints.EntryPoint.from_string(_typed(key, value, str), key).object_name:
            return value
    except entrypoints.BadEntryPoint:
        pass
    raise CompilehubError(f'{key!r} must look like "package.module:function", not {value!r}')


def _requirements(key: str, value: Any) -> tuple[str, ...]:
    for line in (lines := _strings(key, value)):
        try:
            Requirement(line)
        except InvalidRequirement:
            raise CompilehubError(f'{key!r} holds {line!r}; write requirements such as "acme>=1.2"') from None
    return lines


def _weights(key: str, value: Any) -> Any:
    if value not in (choices := ("inputs", "either", "baked")):
        raise CompilehubError(unknown(f"value of {key!r}:", value, choices))
    return value


def _spmd(key: str, value: Any) -> Mapping[str, Target]:
    _required(targets := _table_of(_target)(key, value), "enter", 'enter = "module:function" under [spmd]')
    return targets


def _export(key: str, value: Any) -> Mapping[str, Target]:
    _required(targets := _table_of(_target)(key, value), "build", 'build = "module:function" under [export]')
    return targets


def _variant(key: str, table: Any) -> Mapping[str, Any]:
    readers = {
        "mode": _of(str),
        "options": _of(Mapping),
        "precision": _of(str),
        "requires": _requirements,
        "install": _of(str),
        "devices": lambda *given: tuple(map(str.lower, _strings(*given))),
    }
    table = _typed(key, table, Mapping)
    if not table.keys() & {"mode", "options"}:
        raise CompilehubError(f"{key!r} changes nothing; give it a 'mode' or an 'options' table")
    return {name: read(f"{key}.{name}", table[name]) for name, read in readers.items() if name in table}


def _operator_patterns(key: str, value: Any) -> tuple[str, ...]:
    return _strings(key, [str(item) if callable(item) else item for item in _typed(key, value, list | tuple)])


def _operators(key: str, table: Any) -> Operators:
    table = _typed(key, table, Mapping)
    if "supported" in table and "unsupported" in table:
        raise CompilehubError("[operators] has both 'supported' and 'unsupported'; keep one")
    if not table.keys() & {"unsupported", "check"}:
        _required(table, "supported", 'supported = ["aten.add"] under [operators], or unsupported = []')
    operators = Operators(**{k: read(f"{key}.{k}", table[k]) for k, read in _OPERATORS.items() if k in table})
    if operators.min_piece < 1:
        raise CompilehubError(f"'{key}.min_piece' must be 1 or more, not {operators.min_piece}")
    return operators


def _capabilities(base: Capabilities, table: Any, strays: list[str]) -> Capabilities:
    known = [capability.name for capability in fields(Capabilities)]
    changes: dict[str, Any] = {}
    for key, value in _typed("capabilities", table, Mapping).items():
        if key == "dtypes":
            changes[key] = tuple(name.removeprefix("torch.") for name in _strings("capabilities.dtypes", value))
            for name in changes[key]:
                if name not in _FLOAT_DTYPES and not name.startswith(("float8_", "float4_")):
                    raise CompilehubError(unknown("floating-point type", name, _FLOAT_DTYPES))
        elif key in known:
            changes[key] = _typed(f"capabilities.{key}", value, bool)
        else:
            strays.append(unknown("capability", key, known))
    return replace(base, **changes)


_OPERATORS: dict[str, Callable[[str, Any], Any]] = {
    "supported": _operator_patterns,
    "unsupported": _operator_patterns,
    "check": _target,
    "min_piece": _of(int),
    "whole_first": _of(bool),
}
_READERS: dict[str, Callable[[str, Any], Any]] = {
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
    "weights": _weights,
    "measure": _of(bool),
    "operators": _operators,
    "export": _export,
}
