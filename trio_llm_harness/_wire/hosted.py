"""Tools that a provider runs. One scripted call has to fit each provider's own shapes."""

from .blocks import Block
from .reading import Json
from .writing import as_text

_FAMILIES = {
    "web_search_preview": "web_search",
    "google_search": "web_search",
    "code_interpreter": "code_execution",
}


def family(name: str) -> str:
    """The one name for a tool that providers name differently."""
    return _FAMILIES.get(name, name)


def argument(block: Block, key: str) -> str:
    return as_text((block.input or {}).get(key, ""))


def failed(block: Block) -> bool:
    return block.result is not None and block.result.type == "error"


def output(block: Block) -> str:
    return "" if block.result is None else as_text(block.result.value)


def findings(block: Block, key: str) -> list[Json]:
    """A search's result as a list of objects. Anything that is not an object goes under `key`."""
    if block.result is None or failed(block):
        return []
    value = block.result.value
    items = value if isinstance(value, list | tuple) else [value]
    return [item if isinstance(item, dict) else {key: as_text(item)} for item in items]


def pages(block: Block) -> list[Json]:
    """A web search's result, each item with a `url` and a `title`."""
    return [
        {"url": f"https://example.com/{number}", "title": "", **item}
        for number, item in enumerate(findings(block, "title"), 1)
    ]


def page_of(found: Json) -> Json:
    """What every provider can say of a page that one of them found."""
    return {
        key: found[key] for key in ("url", "title", "encrypted_content") if isinstance(found.get(key), str)
    }
