"""Settings from the environment and the settings file, each with where it came from."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import platformdirs

from .._errors import CompilehubError, near_matches, unknown
from .._util.files import TOML_LIMIT, parse_toml, read_bytes

Verify = bool | Literal["always", "sampled"]

_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_FROM_ENVIRONMENT = {f"COMPILEHUB_{key.upper()}": key for key in ("backend", "strict", "verify", "search_seconds")}
_VARIABLES = (*_FROM_ENVIRONMENT, "COMPILEHUB_CONFIG", "COMPILEHUB_CACHE_DIR")


@dataclass(frozen=True)
class Settings:
    """The values in force. docs/backends.md describes each."""

    backend: tuple[str, ...] = ()
    strict: bool = False
    verify: Verify = True
    search_seconds: float = 300.0
    disable: tuple[str, ...] = ()
    prefer: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)


def current_settings() -> Settings:
    """The settings file's values, overridden by the environment's."""
    from_file, path = _read_file(os.environ.get("COMPILEHUB_CONFIG", "").strip())
    values, sources = dict(from_file), dict.fromkeys(from_file, path)
    for variable, key in _FROM_ENVIRONMENT.items():
        if text := os.environ.get(variable, "").strip():
            values[key], sources[key] = _READERS[key](variable, text), variable
    if os.environ.get("COMPILEHUB_CACHE_DIR"):
        sources["cache_dir"] = "COMPILEHUB_CACHE_DIR"
    return Settings(**values, sources=sources)


def cache_dir() -> Path:
    """The folder for what compilehub stores."""
    return Path(os.environ.get("COMPILEHUB_CACHE_DIR") or platformdirs.user_cache_dir("compilehub")).expanduser()


def read_switch(what: str, value: Any) -> bool:
    """`value` as a boolean. An error names it as `what`."""
    switch = _SWITCHES.get(str(value).strip().lower())
    if switch is None:
        raise CompilehubError(f"{what} must be true or false, not {value!r}")
    return switch


def read_verify(what: str, value: Any) -> Verify:
    """`value` as a setting of `verify`. An error names it as `what`."""
    text = str(value).strip().lower()
    if text in ("always", "sampled"):
        return text  # type: ignore[return-value]
    if text not in _SWITCHES:
        raise CompilehubError(f'{what} must be true, false, "sampled" or "always", not {value!r}')
    return _SWITCHES[text]


def _seconds(what: str, value: Any) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise CompilehubError(f"{what} must be a number of seconds, not {value!r}")
    return seconds


def _names(what: str, value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CompilehubError(f"{what} must be a backend's name or a list of names, not {value!r}")
    return tuple(name.strip() for name in names if name.strip())


def _table(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise CompilehubError(f"{what} must be a table, not {value!r}")
    return value


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "backend": _names,
    "strict": read_switch,
    "verify": read_verify,
    "search_seconds": _seconds,
    "disable": _names,
    "prefer": lambda what, table: {k.lower(): _names(f"{what}.{k}", v) for k, v in _table(what, table).items()},
    "options": lambda what, table: {k: _table(f"{what}.{k}", v) for k, v in _table(what, table).items()},
}


@functools.cache
def _read_file(named: str) -> tuple[dict[str, Any], str]:
    for variable in os.environ:
        suffixes = [known.removeprefix("COMPILEHUB_").lower() for known in _VARIABLES]
        stray = variable.startswith("COMPILEHUB_") and variable not in _VARIABLES
        if stray and (near := near_matches(variable.removeprefix("COMPILEHUB_"), suffixes, cutoff=0.75)):
            warnings.warn(f"unknown setting {variable}; did you mean COMPILEHUB_{near[0].upper()}?", stacklevel=2)

    path = Path(named).expanduser() if named else _find_file()
    if path is None:
        return {}, ""
    try:
        table = parse_toml(read_bytes(path, TOML_LIMIT), path)
    except OSError as error:
        remedy = "correct or unset COMPILEHUB_CONFIG" if named else "make it readable or remove it"
        raise CompilehubError(f"cannot read the settings file {path} ({error.strerror}); {remedy}") from None
    if path.name == "pyproject.toml" or list(table) == ["tool"]:
        table = _table(f"{path}: tool.compilehub", _table(f"{path}: tool", table.get("tool", {})).get("compilehub", {}))

    keys = _READERS.keys() - {"backend"}  # the file says that per device, under [prefer]
    for key in table.keys() - keys:
        raise CompilehubError(f"{path}: {unknown('setting', key, keys)}")
    values = {key: _READERS[key](f"{path}: {key}", value) for key, value in table.items()}
    if not named and values.pop("options", None):
        # Options can name a program, and a file that was merely found must never run code.
        warnings.warn(
            f"{path}: [options] is ignored; it counts only when COMPILEHUB_CONFIG names the file", stacklevel=2
        )
    return values, str(path)


def _find_file() -> Path | None:
    try:
        start = Path.cwd()
    except OSError:
        return None
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "compilehub.toml"):
            return folder / "compilehub.toml"
        if _has_our_table(folder / "pyproject.toml"):
            return folder / "pyproject.toml"
        if os.path.exists(folder / ".git"):
            break
    return None


def _has_our_table(pyproject: Path) -> bool:
    data = b""
    try:
        tool = parse_toml(data := read_bytes(pyproject, TOML_LIMIT), pyproject).get("tool")
    except (OSError, CompilehubError):
        return b"tool.compilehub" in data.replace(b"\0", b"")  # otherwise the damage is not ours to report
    return isinstance(tool, dict) and "compilehub" in tool
