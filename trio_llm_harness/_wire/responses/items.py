"""A block as an output item."""

from .. import hosted
from ..blocks import Block, hint
from ..reading import Json
from .tables import HOSTED

_ID_PREFIXES = {"text": "msg", "refusal": "msg", "reasoning": "rs", "call": "fc", "compaction": "cmp"}


def item_id(block: Block, serial: int) -> str:
    if block.kind in ("hosted", "compaction") and block.id:
        return block.id
    return f"{_ID_PREFIXES.get(block.kind, 'item')}_{serial}_{block.index}"


def content_part(block: Block, text: str) -> Json:
    if block.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def output_item(block: Block, id: str, *, done: bool) -> Json:
    """The item as it is announced, or as it is when done."""
    text, status = (block.text, "completed") if done else ("", "in_progress")
    if block.kind == "reasoning":
        item = {"id": id, "type": "reasoning", "summary": [content_part(block, text)] if text else []}
        return item | {"encrypted_content": block.signature} if done and block.signature else item
    if block.kind == "call":
        call = {"id": id, "type": "function_call", "status": status, "call_id": block.id}
        return call | {"name": block.name, "arguments": text}
    if block.kind == "hosted":
        return {"id": id, "status": "failed" if hosted.failed(block) else status} | _hosted_fields(block)
    if block.kind == "compaction":
        return {"id": id, "type": "compaction", "encrypted_content": block.signature or block.text}
    content = [content_part(block, text)] if done else []
    message: Json = {"id": id, "type": "message", "status": status, "role": "assistant", "content": content}
    if phase := hint(block.metadata, "openai", "phase"):
        message["phase"] = phase
    return message


def _hosted_fields(block: Block) -> Json:
    kind = HOSTED.get(hosted.family(block.name), "mcp_call")
    if kind == "web_search_call":
        action: Json = {"type": "search", "query": hosted.argument(block, "query")}
        if not (pages := hosted.pages(block)):
            return {"type": kind, "action": action}
        action["sources"] = [{"type": "url", "url": page["url"]} for page in pages]
        return {"type": kind, "action": action, "results": [page | {"type": "text_result"} for page in pages]}
    if kind == "file_search_call":
        queries = (block.input or {}).get("queries") or [hosted.argument(block, "query")]
        return {"type": kind, "queries": queries, "results": hosted.findings(block, "text") or None}
    if kind == "code_interpreter_call":
        outputs = block.result and [{"type": "logs", "logs": hosted.output(block)}]
        code = hosted.argument(block, "code")
        return {"type": kind, "container_id": "cntr_1", "code": code, "outputs": outputs}
    call = {"type": kind, "server_label": "hosted", "name": block.name, "arguments": block.text}
    return call | {"output": block.result and hosted.output(block)}
