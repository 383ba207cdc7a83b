"""Builders of scripted replies.

`text`, `reasoning`, `refusal`, `json`, `tool_call`, `hosted_call` and `stop` make well-formed turns,
which `+` joins. Each takes `usage=` (a `Usage` or a dict of its fields), `finish=` (a word such as
`"length"`, or a `FinishReason`) and `provider_metadata=`.
"""

from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypedDict, Unpack

import msgspec

from ._data.auto import answer
from ._data.common import FinishReason, Normalized, Result, Usage
from ._data.marks import Hang, Mark
from ._data.reply import Reply, as_error, as_events, as_reply
from ._data.request import Request
from ._data.sources import (
    Block,
    CallBlock,
    Http,
    Listed,
    Manual,
    ReasoningBlock,
    Silent,
    Streamed,
    TextBlock,
    Turn,
)
from ._data.values import ProviderMetadata, check_count, check_function, check_headers, snapshot, wrong_type
from .events import Event, RawChunk

__all__ = [
    "Reply",
    "auto",
    "events",
    "fail",
    "hang",
    "hosted_call",
    "http",
    "json",
    "manual",
    "proxy_error",
    "reasoning",
    "refusal",
    "stop",
    "stream",
    "text",
    "tool_call",
]
__tracebackhide__ = True


class _Options(TypedDict, total=False):
    usage: Usage | Mapping[str, Any] | None
    finish: FinishReason | Normalized | None
    provider_metadata: ProviderMetadata | None


def text(*chunks: str, **options: Unpack[_Options]) -> Reply:
    """One text block, with one delta for each chunk."""
    return _turn(TextBlock(_strings(chunks)), **options)


def refusal(*chunks: str, **options: Unpack[_Options]) -> Reply:
    """The model declining to answer, in each provider's own way."""
    return _turn(TextBlock(_strings(chunks), refusal=True), **options)


def reasoning(*chunks: str, signature: str | None = None, **options: Unpack[_Options]) -> Reply:
    """One reasoning block. Each play gets a signature of its own, unless one is given."""
    if signature is not None and not isinstance(signature, str):
        raise wrong_type("signature", "a str", signature)
    return _turn(ReasoningBlock(_strings(chunks), signature=signature), **options)


def json(value: object, **options: Unpack[_Options]) -> Reply:
    """Text that is `value` as JSON, for structured output. Dataclasses and pydantic models work too."""
    return text(_to_json("the value", value), **options)


def tool_call(
    name: str,
    arguments: object = None,
    *,
    id: str | None = None,
    raw: str | None = None,
    chunks: int | Sequence[str] | None = None,
    **options: Unpack[_Options],
) -> Reply:
    """A call of the tool `name`. The turn finishes with `"tool_calls"`.

    Args:
        name: The tool.
        arguments: Its input, usually a dict.
        id: The call's id. By default each play gets a new one.
        raw: The input as text, in place of `arguments`. It need not be valid JSON.
        chunks: How many deltas to split the input into, or the fragments themselves.
    """
    return _turn(_call(name, id, _fragments(arguments, raw, chunks)), **options)


def hosted_call(
    name: str,
    arguments: object = None,
    *,
    result: object = None,
    id: str | None = None,
    **options: Unpack[_Options],
) -> Reply:
    """A call that the provider runs itself, and its `result`. With none, the call is left without one."""
    given = None if result is None else Result.of(result)
    return _turn(_call(name, id, _fragments(arguments, None, None), True, given), **options)


def stop(**options: Unpack[_Options]) -> Reply:
    """A turn with no content."""
    return _turn(None, **options)


def auto(text: str = "Done.") -> Callable[[Request], Reply]:
    """A model for smoke tests, to give to `llm.always`.

    It calls each offered tool once, with arguments made from the tool's schema. Then it answers with
    `text`, or with a value that fits the output schema if the request has one. It obeys `tool_choice`.
    """
    if not isinstance(text, str):
        raise wrong_type("reply.auto's text", "a str (write reply.auto(), with the brackets)", text)

    def auto(request: Request) -> Reply:
        return answer(request, text)

    return auto


def events(*events: Event) -> Reply:
    """Exactly these events, with nothing added and no check of their order."""
    return Reply(Listed(as_events(events)))


def stream(fn: Callable[[Request], AsyncIterable[Event]]) -> Reply:
    """The events of the async iterable `fn(request)`, made as the caller reads. It may block or raise."""
    check_function("reply.stream's argument", fn)
    return Reply(Streamed(fn))


def fail(error: BaseException) -> Reply:
    """Raise `error` before any output. Under an SDK, an `LLMError` is the provider's HTTP error."""
    return as_reply(as_error(error))


def hang() -> Reply:
    """Never answer."""
    return Reply(Silent(), (Mark(Hang()),))


def manual() -> Reply:
    """Wait for the test, which takes the request with `llm.next_call()` and answers it."""
    return Reply(Manual())


def http(status: int, *chunks: bytes | str, headers: Mapping[str, str] | None = None) -> Reply:
    """Under an SDK: exactly these bytes. `after=N` counts the chunks.

    With no `content-type` in `headers`, it is the one that the request would normally get.
    """
    if not 200 <= check_count("status", status) <= 599:
        raise ValueError(f"status must be from 200 to 599, not {status}")
    for chunk in chunks:
        if not isinstance(chunk, bytes | str):
            raise wrong_type("each chunk", "bytes or a str", chunk)
    body = tuple(RawChunk(chunk.encode() if isinstance(chunk, str) else chunk) for chunk in chunks)
    return Reply(Http(body, status, tuple(check_headers(headers).items())))


def proxy_error(status: int = 502) -> Reply:
    """Under an SDK: an HTML error page, as a proxy in front of the provider sends one."""
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    title = f"{status} {phrase}"
    page = f"<html>\r\n<head><title>{title}</title></head>\r\n<body><h1>{title}</h1></body>\r\n</html>\r\n"
    return http(status, page, headers={"content-type": "text/html"})


def _turn(
    block: Block | None,
    *,
    usage: Usage | Mapping[str, Any] | None = None,
    finish: FinishReason | Normalized | None = None,
    provider_metadata: ProviderMetadata | None = None,
) -> Reply:
    if usage is not None and not isinstance(usage, Usage):
        if not isinstance(usage, Mapping):
            raise wrong_type("usage", "a Usage or a dict of its fields", usage)
        usage = Usage(**usage)
    if finish is not None and not isinstance(finish, FinishReason):
        finish = FinishReason(finish)
    if provider_metadata is not None:
        if not isinstance(provider_metadata, dict):
            raise wrong_type("provider_metadata", "a dict of provider name to dict", provider_metadata)
        provider_metadata = snapshot(provider_metadata)
        block = block and msgspec.structs.replace(block, metadata=provider_metadata)
    return Reply(Turn(() if block is None else (block,), usage, finish, provider_metadata))


def _strings(chunks: tuple[str, ...]) -> tuple[str, ...]:
    for chunk in chunks:
        if not isinstance(chunk, str):
            raise wrong_type("each chunk", "a str (spread a list with *)", chunk)
    return chunks


def _call(
    name: str, id: str | None, chunks: tuple[str, ...], hosted: bool = False, result: Result | None = None
) -> CallBlock:
    if not isinstance(name, str):
        raise wrong_type("a tool's name", "a str", name)
    if id is not None and not isinstance(id, str):
        raise wrong_type("a call's id", "a str", id)
    return CallBlock(chunks, None, name, id, hosted, result)


def _dump_model(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _to_json(what: str, value: object) -> str:
    try:
        return msgspec.json.encode(value, enc_hook=_dump_model).decode()
    except (TypeError, UnicodeError) as error:
        raise TypeError(f"{what} cannot be written as JSON: {error}") from None


def _fragments(arguments: object, raw: str | None, chunks: int | Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(arguments, str):
        raise TypeError("arguments must be a dict, not a str. To script the JSON text itself, use raw=.")
    if raw is not None and arguments is not None:
        raise TypeError("give either arguments or raw=, not both")
    if raw is not None and not isinstance(raw, str):
        raise wrong_type("raw", "a str", raw)
    whole = _to_json("arguments", {} if arguments is None else arguments) if raw is None else raw
    if chunks is None:
        return (whole,)
    if isinstance(chunks, list | tuple):
        joined = "".join(_strings(tuple(chunks)))
        if (raw is not None and joined != raw) or (arguments is not None and not _same_json(joined, whole)):
            raise ValueError(f"chunks join to {joined!r}, but the input is {whole!r}")
        return tuple(chunks)
    count = check_count("chunks", chunks, least=1)
    if count > max(1, len(whole)):
        raise ValueError(f"cannot split {whole!r} into {count} chunks")
    return tuple(whole[len(whole) * i // count : len(whole) * (i + 1) // count] for i in range(count))


def _same_json(left: str, right: str) -> bool:
    try:
        return bool(msgspec.json.decode(left) == msgspec.json.decode(right))
    except msgspec.DecodeError:
        return False
