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
from .._util.files import TOML_LIMIT, decode, parse_toml, read_bytes

Verify = bool | Literal["always", "sampled"]

_SWITCHES = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}
_IN_ENVIRONMENT = ("backend", "strict", "verify", "search_seconds", "cache_gigabytes")
_FROM_ENVIRONMENT = {f"COMPILEHUB_{key.upper()}": key for key in _IN_ENVIRONMENT}
_VARIABLES = (*_FROM_ENVIRONMENT, "COMPILEHUB_CONFIG", "COMPILEHUB_CACHE_DIR")


@dataclass(frozen=True)
class Settings:
    """The values in force. docs/backends.md describes each."""

    backend: tuple[str, ...] = ()
    strict: bool = False
    verify: Verify = True
    search_seconds: float = 300.0
    cache_gigabytes: float = 10.0
    disable: tuple[str, ...] = ()
    prefer: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)


def current_settings() -> Settings:
    """The settings file's values, overridden by the environment's."""
    from_file, path = _read_file(os.environ.get("COMPILEHUB_CONFIG", "").strip())
    values = dict(from_file)
    sources = dict.fromkeys(from_file, path)
    for variable, key in _FROM_ENVIRONMENT.items():
        text = os.environ.get(variable, "").strip()
        if text:
            values[key] = _READERS[key](variable, text)
            sources[key] = variable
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


def _read_amount(unit: str, what: str, value: Any) -> float:
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if math.isnan(amount) or amount < 0:
        raise CompilehubError(f"{what} must be a number of {unit}, not {value!r}")
    return amount


def _read_names(what: str, value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CompilehubError(f"{what} must be a backend's name or a list of names, not {value!r}")
    return tuple(name.strip() for name in names if name.strip())


def _read_table(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise CompilehubError(f"{what} must be a table, not {value!r}")
    return value


def _read_preferences(what: str, value: Any) -> dict[str, tuple[str, ...]]:
    table = _read_table(what, value)
    return {device.lower(): _read_names(f"{what}.{device}", names) for device, names in table.items()}


def _read_options(what: str, value: Any) -> dict[str, dict[str, Any]]:
    table = _read_table(what, value)
    return {backend: _read_table(f"{what}.{backend}", options) for backend, options in table.items()}


# Each reader takes the setting's name for messages and its raw value, and returns the checked value.
_READERS: dict[str, Callable[[str, Any], Any]] = {
    "backend": _read_names,
    "strict": read_switch,
    "verify": read_verify,
    "search_seconds": functools.partial(_read_amount, "seconds"),
    "cache_gigabytes": functools.partial(_read_amount, "gigabytes"),
    "disable": _read_names,
    "prefer": _read_preferences,
    "options": _read_options,
}


@functools.cache
def _read_file(configured_path: str) -> tuple[dict[str, Any], str]:
    """The checked values of the settings file, and its path. With no `configured_path`, the file is searched for."""
    _warn_of_mistyped_variables()  # here, so that the cache makes it happen once
    path = Path(configured_path).expanduser() if configured_path else _find_file()
    if path is None:
        return {}, ""
    try:
        table = _read_settings_table(path)
    except OSError as error:
        remedy = "correct or unset COMPILEHUB_CONFIG" if configured_path else "make it readable or remove it"
        raise CompilehubError(f"cannot read the settings file {path} ({error.strerror}); {remedy}") from None

    allowed_keys = _READERS.keys() - {"backend"}  # the file says that per device, under [prefer]
    for key in table:
        if key not in allowed_keys:
            raise CompilehubError(f"{path}: {unknown('setting', key, allowed_keys)}")
    values = {key: _READERS[key](f"{path}: {key}", value) for key, value in table.items()}
    if not configured_path:
        # Options can name a program, and a file that was merely found must never run code.
        ignored_options = values.pop("options", None)
        if ignored_options:
            message = f"{path}: [options] is ignored; it counts only when COMPILEHUB_CONFIG names the file"
            warnings.warn(message, stacklevel=2)
    return values, str(path)


def _read_settings_table(path: Path) -> dict[str, Any]:
    """The table that holds our settings: the whole file, or [tool.compilehub] in one like pyproject.toml."""
    table = parse_toml(decode(read_bytes(path, TOML_LIMIT), path), path)
    if path.name != "pyproject.toml" and list(table) != ["tool"]:
        return table
    tools = _read_table(f"{path}: tool", table.get("tool", {}))
    return _read_table(f"{path}: tool.compilehub", tools.get("compilehub", {}))


def _warn_of_mistyped_variables() -> None:
    known_suffixes = [variable.removeprefix("COMPILEHUB_").lower() for variable in _VARIABLES]
    for variable in os.environ:
        if not variable.startswith("COMPILEHUB_") or variable in _VARIABLES:
            continue
        near = near_matches(variable.removeprefix("COMPILEHUB_"), known_suffixes, cutoff=0.75)
        if near:
            warnings.warn(f"unknown setting {variable}; did you mean COMPILEHUB_{near[0].upper()}?", stacklevel=2)


def _find_file() -> Path | None:
    """The nearest settings file, from the working directory up to the root of its repository."""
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
    """Whether a pyproject.toml has [tool.compilehub]."""
    try:
        data = read_bytes(pyproject, TOML_LIMIT)
    except (OSError, CompilehubError):
        return False
    try:
        tool = parse_toml(decode(data, pyproject), pyproject).get("tool")
    except CompilehubError:
        # The damage is ours to report only if the file names our table. UTF-16 has zero bytes between the letters.
        return b"tool.compilehub" in data.replace(b"\0", b"")
    return isinstance(tool, dict) and "compilehub" in tool
