"""YAML as plain data, built from the parser's events.

PyYAML's own loaders first build a graph of nodes. On a large cassette that takes five times the time
and ten times the memory, and the time grows faster than the file. No tag here makes an object or calls
anything.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from typing import Any

from .._data.extras import need
from ._limits import MOST_DEPTH, Budget, CassetteError

LIST_KEYS = ("interactions", "http_interactions")

_STANDARD = "tag:yaml.org,2002:"
_NODE_BYTES = 8
_LONGEST_NUMBER = 100
_BINARY = ("!binary", _STANDARD + "binary", _STANDARD + "python/bytes")
# Dates stay text, since everything here came from JSON.
_SCALARS = {_STANDARD + name: f"construct_yaml_{name}" for name in ("null", "bool", "int", "float")}
_PLAIN_PYTHON = re.compile("python/(?:str|unicode|tuple|list|dict|int|long|float|bool|none)")
_PYTHON_OBJECT = re.compile(r"python/object(?:/new|/apply)?:(?:\w+\.)*(\w+)")


def _first_argument(value: Any) -> Any:
    return (value.get("args") or value["state"] if isinstance(value, dict) else value)[0]


_STANDS_FOR: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("BytesIO", "iter", "istr", "bytearray", "URL"), _first_argument),
    "OrderedDict": lambda value: dict(_first_argument(value)),
    "CaseInsensitiveDict": lambda value: dict(value["_store"].values()),
}
"""The Python objects that vcrpy has been known to write, and the plain data in each."""


def parse_yaml(text: str, budget: Budget) -> Any:
    yaml = need("yaml", "cassette")
    parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return _Builder(yaml, parser(text), budget).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise CassetteError(f"it is not valid YAML{where}: {problem}") from None


class _Builder:
    def __init__(self, yaml: Any, parser: Any, budget: Budget) -> None:
        self._yaml = yaml
        self._parser = parser
        self._next = parser.get_event
        self._budget = budget
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._plain: dict[str, Any] = {}
        self._size = 0

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), self._yaml.StreamEndEvent):
            return None
        value = self._node(self._next(), 0)
        self._next()
        if not isinstance(event := self._next(), self._yaml.StreamEndEvent):
            raise _at(event, "a second YAML document begins, and a cassette has one")
        return value

    def _node(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._size
        if kind is self._yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise _at(event, f"the alias *{event.anchor} names no finished value")
            value, size = self._anchors[event.anchor]
            self._size += size
            self._budget.spend(size)
            return value
        if kind is self._yaml.ScalarEvent:
            self._size += _NODE_BYTES + len(value := event.value)
            if event.implicit[0]:
                value = self._plain[value] if value in self._plain else self._resolve(event)
        elif depth >= MOST_DEPTH:
            raise _at(event, f"it is nested over {MOST_DEPTH} deep")
        else:
            self._size += _NODE_BYTES
            value, ends = [], self._yaml.CollectionEndEvent
            while not isinstance(inner := self._next(), ends):
                value.append(self._node(inner, depth + 1))
            if kind is self._yaml.MappingStartEvent:
                value = _mapping(event, value)
        if event.tag is not None:
            value = self._tagged(event, event.tag, value)
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _resolve(self, event: Any) -> Any:
        text = event.value
        if len(text) > _LONGEST_NUMBER:
            return text
        tag = self._parser.resolve(self._yaml.ScalarNode, text, event.implicit)
        value = self._plain[text] = self._tagged(event, tag, text) if tag in _SCALARS else text
        return value

    def _tagged(self, event: Any, tag: str, value: Any) -> Any:
        name = tag.removeprefix(_STANDARD)
        try:
            if tag in _BINARY:
                return b64decode(value)
            if tag in _SCALARS and len(value) <= _LONGEST_NUMBER:
                return getattr(self._parser, _SCALARS[tag])(self._yaml.ScalarNode(tag, value))
            if not name.startswith("python/") or _PLAIN_PYTHON.fullmatch(name):
                return value
            if (found := _PYTHON_OBJECT.fullmatch(name)) and found[1] in _STANDS_FOR:
                return _STANDS_FOR[found[1]](value)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise _at(event, f"the {name} value cannot be read: {error}") from None
        raise _at(event, f"the tag !!{name} would run Python code, which loading never does")


def _mapping(event: Any, items: list[Any]) -> dict[Any, Any]:
    try:
        mapping = dict(zip(items[::2], items[1::2], strict=True))
    except TypeError:
        raise _at(event, "a mapping has a key that is not a plain value") from None
    if len(mapping) * 2 < len(items) and any(items[::2].count(key) > 1 for key in LIST_KEYS):
        raise _at(event, "the list of interactions is given twice, as if two cassettes had been joined")
    if isinstance(merged := mapping.get("<<"), dict | list):
        del mapping["<<"]
        for base in merged if isinstance(merged, list) else [merged]:
            for key, value in base.items() if isinstance(base, dict) else ():
                mapping.setdefault(key, value)
    return mapping


def _at(event: Any, problem: str) -> CassetteError:
    return CassetteError(f"at line {event.start_mark.line + 1}, {problem}")
