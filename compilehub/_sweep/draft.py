"""The manifest that a sweep writes: the author's own document, with its comments, and what was measured."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._catalog.manifest import SCHEMA
from .._catalog.registry import Backend
from .._errors import MissingExtra, printable

try:
    import tomlkit
except ModuleNotFoundError:
    raise MissingExtra("--write-manifest needs tomlkit: pip install 'compilehub[testing]'", "tomlkit") from None

_LONGEST_REASON = 150
_LONGEST_LINE = 116
_FOLDERS = re.compile(r"(?<![\w.])/(?:[\w.+-]+/)+")  # paths in a reason mean nothing on another machine


class Draft:
    """A backend's manifest as a TOML document that can be edited."""

    def __init__(self, backend: Backend, device: str) -> None:
        self._objects: dict[str, Any] = {}  # what `register` was given in place of a name
        self._device = device
        if backend._text is not None:
            self._document: Any = tomlkit.parse(backend._text)
        else:
            table = backend._table or {"dynamo_backend": backend.name, "devices": {device: 0}}
            self._document = tomlkit.parse(tomlkit.dumps(self._with_names(table)))
        self._document["schema"] = SCHEMA

    def __str__(self) -> str:
        return str(tomlkit.dumps(self._document))

    def as_table(self) -> dict[str, Any]:
        """What `register` takes for it."""
        table: dict[str, Any] = self._with_objects(self._document.unwrap())
        return table

    def set(self, table: str, key: str, value: Any, reason: str) -> None:
        """Give a key of `[table]` a value, or that of this device's own capabilities if it has some."""
        target = self._table(table)
        if table == "capabilities":
            target = target.get(self._device, target)
        target[key] = value
        if not isinstance(target, tomlkit.items.InlineTable):
            target.item(key).comment(_comment(reason))

    def set_list(self, table: str, key: str, claimed: Sequence[str], excluded: Mapping[str, str]) -> None:
        """Give a key a list of operators, followed by a comment with the reason for each that is left out."""
        array = tomlkit.array()
        for line in _lines_of(claimed):
            array.add_line(*line)
        for name, reason in excluded.items():
            array.add_line(comment=_comment(f"not {name}: {reason}"))
        array.add_line(indent="")
        self._table(table)[key] = array

    def remove(self, table: str, key: str) -> None:
        self._table(table).pop(key, None)

    def add_limit(self, key: str, value: Any, reasons: Mapping[str, str]) -> None:
        """Add one of `[[operators.limits]]` for some operators, each with its reason."""
        operators = tomlkit.array()
        for name, reason in reasons.items():
            operators.add_line(name, comment=_comment(reason))
        operators.add_line(indent="")
        limit = tomlkit.table()
        limit.update({key: value, "operators": operators})
        table = self._table("operators")
        if not isinstance(table.get("limits"), tomlkit.items.AoT):
            written_inline = table.pop("limits").unwrap() if "limits" in table else []
            table["limits"] = tomlkit.aot()
            table["limits"].extend(written_inline)
        table["limits"].append(limit)
        limit.trivia.indent = "\n"

    def _table(self, name: str) -> Any:
        """The table of that name, in a form that can have comments."""
        if name not in self._document or isinstance(self._document[name], tomlkit.items.InlineTable):
            table = tomlkit.table()
            table.update(self._document.pop(name).unwrap() if name in self._document else {})
            self._document[name] = table
        return self._document[name]

    def _with_names(self, value: Any, key: str = "") -> Any:
        """`value` as TOML data, with a "module:name" in place of each Python object."""
        if isinstance(value, Mapping) and key != "rewrites":
            return {str(name): self._with_names(part, name) for name, part in value.items() if part is not None}
        if isinstance(value, list | tuple):
            return [str(part) if callable(part) else self._with_names(part) for part in value]
        if isinstance(value, str | int | float):
            return value
        path = getattr(value, "__qualname__", key).replace(".<locals>", "").replace("<lambda>", key)
        name = f"{getattr(value, '__module__', '__main__')}:{path}"
        while self._objects.setdefault(name, value) is not value:
            name += "_"
        return name

    def _with_objects(self, value: Any) -> Any:
        """`value`, with the objects back in place of the names that `_with_names` gave them."""
        if isinstance(value, dict):
            return {key: self._with_objects(part) for key, part in value.items()}
        return self._objects.get(value, value) if isinstance(value, str) else value


def _comment(reason: str) -> str:
    text = printable(" ".join(_FOLDERS.sub("", reason).split()))
    return text if len(text) <= _LONGEST_REASON else f"{text[: _LONGEST_REASON - 3]}..."


def _lines_of(names: Sequence[str]) -> list[list[str]]:
    lines: list[list[str]] = []
    for name in names:
        if not lines or sum(len(each) + 4 for each in (*lines[-1], name)) > _LONGEST_LINE:
            lines.append([])
        lines[-1].append(name)
    return lines
