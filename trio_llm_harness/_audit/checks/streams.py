"""Answers that break off or go quiet."""

from ... import errors, reply
from ..._data.reply import Reply, ReplyLike
from ..._data.request import Request
from ..check import check
from ..habits import bare, holds, words_of
from ..session import HOUR, Session
from ..tool import TOOL
from ..turn import Script, Turn, in_order
from ..verdicts import DoesNotApply, Fail, Note
from .common import (
    ANSWER,
    BREAKS,
    CALL,
    CHUNKS,
    RUNS_TOOL,
    WHOLE,
    check_not_blank,
    check_not_stale,
    cut,
    earlier_turn,
    on_either_turn,
    tool_turn,
)

STALL_SECONDS = 2 * HOUR
PING_SECONDS = 4

_CUTS = dict(list(BREAKS.items())[:2])
_HALF_INPUT = '{"query": "Nor'
_NEED_FINISH = "Take a reply as whole only once its finish has arrived. Otherwise retry, or report it."


def _short_once(short: Reply) -> Script:
    """Asked again, the model starts afresh, unless it is shown what it had said."""
    first = [short]

    def script(request: Request) -> ReplyLike:
        if first:
            return first.pop()
        return reply.text(*CHUNKS[1:]) if holds(words_of(request), CHUNKS[0]) else ANSWER

    return script


def _need_stream(session: Session) -> None:
    if not session.habits.streams:
        raise DoesNotApply("it does not stream")


def _describe_recovery(session: Session, turn: Turn) -> str:
    if session.habits.presents(turn.value, "".join(CHUNKS[1:])):
        raise Note(f"it had the model go on, and {turn}, which lacks the answer's start")
    return "it asked again, and returned the whole answer" if turn.says(WHOLE) else str(turn)


def _broken_once(error: errors.LLMError | None) -> Script:
    return _short_once(cut(ANSWER, error, 1))


async def _judge_break(session: Session, script: Script, second: bool = False) -> str:
    earlier = await earlier_turn(session, second)
    turn = await session.send(script)
    if session.habits.presents(turn.value, CHUNKS[0]):
        raise Fail(f"{turn}, the first third of the answer, as if it were whole")
    check_not_blank(session, turn)
    check_not_stale(session, turn, earlier)
    return _describe_recovery(session, turn)


@check(cases=on_either_turn(_CUTS), fix=_NEED_FINISH)
async def notices_cut_stream(session: Session, error: errors.LLMError | None, second: bool) -> str:
    """Does not pass off part of an answer as the whole."""
    return await _judge_break(session, _broken_once(error), second)


@check(
    cases=on_either_turn({"an overload": errors.OverloadedError()}),
    fix="Handle the stream's error event. On the Responses API the SDK yields it, and does not raise.",
)
async def notices_error_inside_200(session: Session, error: errors.LLMError, second: bool) -> str:
    """Does not pass over an error that comes after the answer has begun."""
    _need_stream(session)
    return await _judge_break(session, _broken_once(error), second)


@check(cases=_CUTS, needs=("notices-cut-stream", *RUNS_TOOL), fix=_NEED_FINISH)
async def notices_cut_after_tool(session: Session, error: errors.LLMError | None) -> str:
    """Does not pass off part of the answer that follows a tool's result, either."""
    return await _judge_break(session, tool_turn(in_order(CALL), _broken_once(error)))


@check(fix="Read the finish reason, and tell the user when the answer hit the output limit.")
async def notices_output_limit(session: Session) -> str:
    """Says so when the model ran out of tokens. Many agents do not, so this is at most a note."""
    turn = await session.send(_short_once(reply.text(CHUNKS[0], finish="length")))
    if session.habits.presents(turn.value, CHUNKS[0]):
        raise Note(f"the answer hit the output limit, and {turn} with no word of that")
    return _describe_recovery(session, turn)


@check(cases=BREAKS, fix="Start each attempt with an empty buffer.")
async def does_not_double_text(session: Session, error: errors.LLMError | None) -> str:
    """Drops the text of a broken attempt when it retries."""
    _need_stream(session)
    turn = await session.send(_broken_once(error))
    if len(turn.calls) < 2:
        raise DoesNotApply("it does not retry a stream that has begun")
    returned = bare(str(turn.value))
    if returned.count(bare(CHUNKS[0])) > 1:
        # Words between the two attempts may tell the reader that the answer starts again.
        raise (Fail if bare(CHUNKS[0] * 2) in returned else Note)(f"it retried, and {turn}")
    return f"it retried, and {turn}"


@check(
    cases={
        "cut by the output limit": reply.tool_call(TOOL, raw=_HALF_INPUT, finish="length"),
        "cut by a clean end": reply.tool_call(
            TOOL, raw=_HALF_INPUT + 'way"}', chunks=[_HALF_INPUT, 'way"}']
        ).then_eof(1),
    },
    needs=RUNS_TOOL,
    fix="Run a tool only on input that is whole: never repair it, or put {} in its place. Report the cut.",
)
async def rejects_half_tool_call(session: Session, half: Reply) -> str:
    """Does not run a tool on input that was cut short, nor pass over it."""
    if session.habits.wire == "gemini":
        raise DoesNotApply("Gemini sends each tool call whole")
    turn = await session.send(in_order(half, ANSWER))
    if session.queries:
        raise Fail(
            f"the model's input stopped at {_HALF_INPUT!r}, and the tool ran on {session.queries[0]!r}"
        )
    check_not_blank(session, turn)
    return f"the tool did not run, and {turn}"


async def _judge_stall(session: Session, stalled: Reply, second: bool = False) -> str:
    earlier = await earlier_turn(session, second)
    turn = session.begin(in_order(stalled, ANSWER))
    if not await session.within(STALL_SECONDS, lambda: turn.ended):
        raise Fail(f"send was still waiting after {STALL_SECONDS // HOUR} hours{session.waits_at}")
    if session.habits.presents(turn.value, CHUNKS[0]):
        raise Fail(f"it stopped waiting, but {turn} as if that were the whole answer")
    check_not_blank(session, turn)
    check_not_stale(session, turn, earlier)
    return f"it stopped waiting, and ended the turn after {session.harness.now:.4g} s"


@check(
    cases=on_either_turn({"no answer at all": reply.hang(), "silence in mid-answer": ANSWER.then_hang(1)}),
    fix="Set a timeout on the client, or put a deadline round each request.",
)
async def ends_silent_stall(session: Session, stalled: Reply, second: bool) -> str:
    """Does not wait for ever on a connection that has gone quiet."""
    return await _judge_stall(session, stalled, second)


@check(
    needs=("ends-silent-stall",),
    fix="A read timeout starts afresh with each ping. Put a deadline on the next content, or on the request.",
)
async def ends_stall_with_pings(session: Session) -> str:
    """Does not wait for ever on a stream that sends only keep-alives."""
    _need_stream(session)
    return await _judge_stall(session, ANSWER.then_hang(1, keepalive=PING_SECONDS))
