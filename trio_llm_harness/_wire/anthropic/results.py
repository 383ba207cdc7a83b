"""The result block of a tool that Anthropic runs."""

from typing import Any

from .. import hosted
from ..blocks import Block
from ..reading import Json
from .tables import SERVER_TOOLS


def result_block(block: Block, id: str) -> Json:
    name = hosted.family(block.name)
    if (kind := SERVER_TOOLS.get(name)) is None:
        content = [{"type": "text", "text": hosted.output(block)}]
        outcome = {"is_error": hosted.failed(block), "content": content}
        return {"type": "mcp_tool_result", "tool_use_id": id, **outcome}
    return {"type": kind, "tool_use_id": id, "content": _content(name, kind, block)}


def _content(name: str, kind: str, block: Block) -> Any:
    if hosted.failed(block):
        return {"type": f"{kind}_error", "error_code": "unavailable"}
    if name == "web_search":
        return [
            {"type": "web_search_result", "encrypted_content": "opaque", **p} for p in hosted.pages(block)
        ]
    given = block.result and block.result.value
    if isinstance(given, dict) and str(given.get("type")).endswith(("_result", "_error")):
        return given  # It is in Anthropic's own shape already.
    text = hosted.output(block)
    if name == "web_fetch":
        document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
        return {"type": "web_fetch_result", "url": hosted.argument(block, "url"), "content": document}
    if name == "text_editor_code_execution":
        return {"type": f"{name}_view_result", "file_type": "text", "content": text}
    if kind == "tool_search_tool_result":
        found = [{"type": "tool_reference", **tool} for tool in hosted.findings(block, "tool_name")]
        return {"type": "tool_search_tool_search_result", "tool_references": found}
    return {"type": f"{name}_result", "stdout": text, "stderr": "", "return_code": 0, "content": []}
