"""A small value that fits a JSON schema."""

import math
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from .values import brief

_FORMATS = {
    "date": "{year}-01-01",
    "date-time": "{year}-01-01T00:00:00Z",
    "time": "00:{minute:02}:00Z",
    "duration": "P{number}D",
    "email": "user{tag}@example.com",
    "hostname": "{host}example.com",
    "ipv4": "192.0.2.{number}",
    "ipv6": "2001:db8::{number}",
    "uri": "https://example.com/{tag}",
    "url": "https://example.com/{tag}",
}
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array", "minimum": "number"}
_MOST_ITEMS = 10_000


class NoExample(ValueError):
    """No value could be made for a schema."""


def example(schema: Any) -> Any:
    """Objects get every property that can be filled, and arrays at least one item where they may."""
    return _Maker(schema).make(schema, (), 0)


class _Maker:
    """`refs` are the references being expanded. `nth` tells the items of an array apart."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def make(self, schema: Any, refs: tuple[str, ...], nth: int) -> Any:
        if schema is False:
            raise NoExample("the schema false allows no value")
        schema, refs = self._flatten(schema if isinstance(schema, dict) else {}, refs)
        if "const" in schema:
            return schema["const"]
        if given := schema.get("enum") or schema.get("examples"):
            return given[nth % len(given)]
        if options := schema.get("anyOf") or schema.get("oneOf"):
            shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
            return self._first([{"allOf": [shared, option]} for option in _null_last(options)], refs, nth)
        kind = schema.get("type") or next((t for key, t in _IMPLIED_TYPES.items() if key in schema), "string")
        if isinstance(kind, list):
            return self._first(_null_last([schema | {"type": each} for each in kind]), refs, nth)
        if kind == "object":
            return self._object(schema, refs, nth)
        if kind == "array":
            return self._array(schema, refs, nth)
        if kind in ("integer", "number"):
            return _number(schema, kind, nth)
        return None if kind == "null" else nth % 2 == 0 if kind == "boolean" else _string(schema, nth)

    def _flatten(
        self, schema: dict[str, Any], refs: tuple[str, ...]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The schema with its `$ref` and `allOf` merged in."""
        merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        others = list(schema.get("allOf", ()))
        if (ref := schema.get("$ref")) is not None:
            if ref in refs:
                raise NoExample(f"{ref} requires itself")
            others.append(self._resolve(ref))
            refs = (*refs, ref)
        inside = refs
        for other in others:
            other, reached = self._flatten(other if isinstance(other, dict) else {}, refs)
            inside += reached[len(refs) :]
            both = {
                "properties": other.get("properties", {}) | merged.get("properties", {}),
                "required": [*other.get("required", ()), *merged.get("required", ())],
            }
            merged = other | merged | {key: value for key, value in both.items() if value}
        return merged, inside

    def _resolve(self, ref: str) -> Any:
        home, *steps = ref.split("/")
        found = self._root if home == "#" else None
        for step in steps:
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        if found is None:
            raise NoExample(f"the reference {ref} leads nowhere in the schema")
        return found

    def _first(self, options: list[Any], refs: tuple[str, ...], nth: int) -> Any:
        for option in options[:-1]:
            try:
                return self.make(option, refs, nth)
            except NoExample:
                continue
        return self.make(options[-1], refs, nth)

    def _object(self, schema: dict[str, Any], refs: tuple[str, ...], nth: int) -> dict[str, Any]:
        required, rest = schema.get("required", ()), schema.get("additionalProperties")
        properties = schema.get("properties", {})
        made = {}
        for name in (*properties, *(name for name in required if name not in properties)):
            # Deep in a schema only what is required is made, or linked definitions would multiply.
            if name in required or len(refs) < 3:
                try:
                    made[name] = self.make(properties.get(name, rest), refs, nth)
                except NoExample:
                    if name in required:
                        raise
        for number in range(len(made), _size(schema, "minProperties")):
            made[f"key{number}"] = self.make(rest, refs, nth)
        return made

    def _array(self, schema: dict[str, Any], refs: tuple[str, ...], nth: int) -> list[Any]:
        made = [self.make(item, refs, nth) for item in schema.get("prefixItems", ())]
        least = _size(schema, "minItems")
        wanted = max(least, min(int(len(refs) < 3), int(schema.get("maxItems", 1))))
        try:
            for index in range(len(made), wanted):
                made.append(self.make(schema.get("items"), refs, nth + index))
        except NoExample:
            if len(made) < least:
                raise
        return made


def _null_last(options: list[Any]) -> list[Any]:
    return sorted(options, key=lambda option: isinstance(option, dict) and option.get("type") == "null")


def _size(schema: dict[str, Any], key: str) -> int:
    if (size := int(schema.get(key, 0))) > _MOST_ITEMS:
        raise NoExample(f"{key} is {size:,}, and the most that can be made is {_MOST_ITEMS:,}")
    return size


def _number(schema: dict[str, Any], kind: str, nth: int) -> float:
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    excluded = (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
    step = schema.get("multipleOf", 1)
    near = math.floor(min(max(1, low), high) / step)
    candidates = [(near + offset) * step for offset in (*range(nth + 3), *range(-1, -nth - 3, -1))]
    if kind == "number" and "multipleOf" not in schema and math.isfinite(high - low):
        candidates.append((low + high) / 2)
    fitting = [
        x for x in candidates if low <= x <= high and x not in excluded and (kind == "number" or x % 1 == 0)
    ]
    if not fitting:
        raise NoExample(f"no {kind} was found for {brief(schema)}")
    chosen: float = fitting[nth % len(fitting)]
    return int(chosen) if kind == "integer" else chosen


def _string(schema: dict[str, Any], nth: int) -> str:
    format = schema.get("format", "")
    if format.startswith("uuid"):
        return f"00000000-0000-4000-8000-{nth:012}"
    if format in _FORMATS:
        return _formatted(format, nth)
    least, most = _size(schema, "minLength"), int(schema.get("maxLength", _MOST_ITEMS))
    for text in islice(_candidates(schema, least, most, nth), 200):
        if least <= len(text) <= most and re.search(schema.get("pattern", ""), text):
            return text
    raise NoExample(f"no string was found for {brief(schema)}")


def _formatted(format: str, nth: int) -> str:
    return _FORMATS[format].format(
        year=2024 + nth % 1000,
        minute=nth % 60,
        number=1 + nth % 254,
        tag=nth or "",
        host=f"h{nth}." if nth else "",
    )


def _candidates(schema: dict[str, Any], least: int, most: int, nth: int) -> Iterator[str]:
    yield f"{nth or ''}example".ljust(least, "x")[:most]
    if isinstance(schema.get("default"), str):
        yield schema["default"]
    yield from (_formatted(format, nth) for format in _FORMATS)
    for length in count(max(1, least)):
        yield from (letter * length for letter in "aA1")
