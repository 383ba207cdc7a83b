"""Changes to the content of a turn, which hold on every route."""

from collections.abc import Sequence

from msgspec.structs import replace

from .. import events as ev
from .common import FinishReason, Result
from .marks import check_after
from .sources import Block, CallBlock, ReasoningBlock, Recorded, Source, TextBlock, Turn, is_own_call

__tracebackhide__ = True


def joined(left: Turn, right: Turn) -> Turn:
    """Where both set an option, the later wins."""
    return Turn(
        left.blocks + right.blocks,
        right.usage or left.usage,
        right.finish or left.finish,
        right.metadata or left.metadata,
        right.interleaved or left.interleaved,
    )


def as_turn(source: Source) -> Source:
    """A recording that has a finish becomes a scripted turn with the same deltas. The rest stay."""
    if not (isinstance(source, Recorded) and source.finished):
        return source
    blocks: dict[str, Block] = {}
    chunks: dict[str, list[str]] = {}
    results: dict[str, Result] = {}
    for event in source.events:
        match event:
            case ev.TextStart(id, metadata, refusal):
                blocks[id] = TextBlock((), metadata, refusal)
            case ev.ReasoningStart(id) | ev.ReasoningEnd(id):
                blocks[id] = ReasoningBlock((), event.provider_metadata, getattr(event, "signature", None))
            case ev.ToolInputStart(id, name, hosted):
                blocks[id] = CallBlock((), None, name, None if id in source.unnamed else id, hosted)
            case ev.TextDelta() | ev.ReasoningDelta() | ev.ToolInputDelta():
                chunks.setdefault(event.id, []).append(event.text)
            case ev.ToolResult(id, _, result):
                results[id] = result
    for id, block in blocks.items():
        block = replace(block, chunks=tuple(chunks.get(id, ())))
        blocks[id] = replace(block, result=results[id]) if id in results else block
    finish = source.events[-1]
    assert isinstance(finish, ev.Finish)
    usual = finish.reason in ("stop", "tool_calls")
    return Turn(
        tuple(blocks.values()), finish.usage, None if usual else FinishReason(finish.reason.normalized)
    )


def interleaved(turn: Turn) -> Turn:
    """The turn with its calls in flight together. A call in one piece is split, so that there is a mix."""
    calls = [block for block in turn.blocks if is_own_call(block)]
    if len(calls) < 2:
        raise ValueError(
            f"interleave_tools needs two tool calls or more, and the reply has {len(calls)}. "
            "Join them first, as in (a + b).interleave_tools()."
        )
    blocks = [
        replace(block, chunks=_halves(block.chunks))
        if is_own_call(block) and len(block.chunks) < 2
        else block
        for block in turn.blocks
    ]
    return replace(turn, blocks=tuple(blocks), interleaved=True)


def truncated(turn: Turn, after: int | None) -> Turn:
    """The turn as the token limit ends it: at the delta `after`, or else in the middle of its last block."""
    if turn.interleaved:
        raise ValueError("write .out_of_tokens() before .interleave_tools()")
    check_after(turn, after)
    blocks = list(turn.blocks)
    if after is None:
        if blocks:
            blocks[-1] = _shortened(blocks[-1], _first_half(blocks[-1].chunks))
    else:
        blocks = []
        for block in turn.blocks:
            if after > 0:
                blocks.append(_shortened(block, block.chunks[:after]))
            after -= len(block.chunks)
    return replace(turn, blocks=tuple(blocks), finish=FinishReason("length"))


def _halves(chunks: Sequence[str]) -> tuple[str, str]:
    text = "".join(chunks) or "{}"
    return text[: len(text) // 2], text[len(text) // 2 :]


def _first_half(chunks: Sequence[str]) -> tuple[str, ...]:
    kept, left = [], (sum(map(len, chunks)) + 1) // 2
    for chunk in chunks:
        if left > 0:
            kept.append(chunk[:left])
        left -= len(chunk)
    return tuple(kept)


def _shortened(block: Block, chunks: tuple[str, ...]) -> Block:
    return block if chunks == block.chunks else replace(block, chunks=chunks)
