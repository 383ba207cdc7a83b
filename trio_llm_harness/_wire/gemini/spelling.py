"""Gemini takes each key in camel or snake case, and has a dialect of JSON Schema."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

from ..reading import Json, get, objects

T = TypeVar("T")


@lru_cache(maxsize=1024)
def _camel_key(key: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), key)


def camel(data: Mapping[str, T]) -> dict[str, T]:
    """The object with its own keys in camel case. Deeper keys may be the user's, and are left alone."""
    return {_camel_key(key): value for key, value in data.items() if value is not None}


def child(data: Json, key: str) -> Json:
    found = get(data, key, dict)
    return camel(found) if found else found


def children(data: Json, key: str) -> list[Json]:
    """A repeated field. One item may stand for a list of one."""
    return [child(data, key)] if isinstance(data.get(key), dict) else list(map(camel, objects(data, key)))


def json_schema(dialect: Json) -> Json:
    """An OpenAPI-style schema, with its upper-case types, as JSON Schema."""
    schema: dict[str, Any] = camel(dialect)
    schema.pop("propertyOrdering", None)
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if schema.pop("nullable", False) else kind.lower()
    if "properties" in schema:
        properties = get(schema, "properties", dict)
        schema["properties"] = {name: json_schema(get(properties, name, dict)) for name in properties}
    if "items" in schema:
        schema["items"] = json_schema(get(schema, "items", dict))
    if "anyOf" in schema:
        schema["anyOf"] = list(map(json_schema, objects(schema, "anyOf")))
    return schema
