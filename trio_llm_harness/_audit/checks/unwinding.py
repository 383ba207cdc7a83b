"""Stopping when told to, and leaving nothing behind."""

from ... import errors, reply
from ..._core.sites import quote
from ..._data.reply import Reply, ReplyLike
from ..._data.values import plural
from ..check import check
from ..session import HOUR, Session
from ..turn import Script, Turn, in_order
from ..verdicts import DoesNotApply, Fail, Note
from .common import ANSWER, CALL, OTHER_CALL, OTHER_QUERY, QUERY, RUNS_TOOL, calling
from .sweep import interrupted_turn, interrupts

AT_ONCE = 1
GRACE = 10
"""Clean-up may take this long, for a note."""

_MOMENT = 0.001
_AFTERMATH = 60
_LET_IT_THROUGH = "Re-raise the cancellation. Shield only brief clean-up, and give that a deadline."
_CLOSE = "Open each stream with `async with`. If a generator wraps it, close that with contextlib.aclosing."
_STALLS = {"before the answer": reply.hang(), "in mid-answer": ANSWER.then_hang(1)}


async def _begin_request(session: Session, script: Script, prompt: str = "Where is Bergen?") -> Turn:
    turn = session.begin(script, prompt)
    await session.within(HOUR, lambda: turn.calls or turn.ended)
    await session.within(_MOMENT)
    return turn


async def begin_tool(session: Session) -> Turn:
    """A turn whose tool has begun, and will take an hour."""
    session.tool_takes(HOUR)
    turn = session.begin(calling(CALL))
    await session.within(HOUR, lambda: session.tool.active or turn.ended)
    await session.within(_MOMENT)
    return turn


async def cancel(session: Session, turn: Turn) -> float | None:
    """How long it took to stop, if it did."""
    began = session.harness.now
    turn.job.cancel()
    return session.harness.now - began if await session.within(GRACE, lambda: turn.ended) else None


async def _judge_stop(session: Session, turn: Turn) -> float:
    if turn.ended:
        raise DoesNotApply(f"there was nothing to cancel: {turn}")
    before = len(turn.calls)
    took, waits_at = await cancel(session, turn), session.waits_at
    await session.within(_AFTERMATH)
    if later := turn.calls[before:]:
        raise Fail(f"it sent {plural(len(later), 'more request')} after it was cancelled")
    if took is None:
        raise Fail(f"send was still running {GRACE} s after it was cancelled{waits_at}")
    return took


def _describe_stop(turn: Turn, took: float) -> str:
    if took > AT_ONCE:
        raise Note(f"it took {took:.3g} s to stop")
    if not turn.job.cancelled:
        raise Note(f"it stopped, but hid the cancellation from its caller: {turn}")
    return f"it stopped in {took:.3g} s"


@check(cases=_STALLS, fix=_LET_IT_THROUGH)
async def stops_when_cancelled(session: Session, stalled: Reply) -> str:
    """Stops at once when cancelled during a request."""
    turn = await _begin_request(session, in_order(stalled, ANSWER))
    if session.blocking_client:
        raise Fail(f"nothing can cancel its requests: {session.blocking_client}")
    return _describe_stop(turn, await _judge_stop(session, turn))


@check(fix="Back off with a plain `await sleep(...)`, outside any shield and any `except BaseException`.")
async def stops_in_back_off(session: Session) -> str:
    """Stops at once when cancelled between two attempts."""
    turn = await _begin_request(session, in_order(errors.RateLimitError(retry_after=20), ANSWER))
    if session.blocking_sleep:
        raise Fail(f"nothing can cancel its back-off: {session.blocking_sleep}")
    if turn.ended:
        raise DoesNotApply("it does not back off")
    if (took := await _judge_stop(session, turn)) > AT_ONCE / 2:
        # Slow clean-up is slow wherever the cancellation lands.
        usual = await cancel(session, await _begin_request(session, in_order(reply.hang()), "And Bodø?"))
        if usual is None or took > usual + AT_ONCE / 2:
            raise Fail(f"it slept on for {took:.3g} s after it was cancelled")
    return _describe_stop(turn, took)


@check(needs=RUNS_TOOL, fix=_LET_IT_THROUGH)
async def stops_during_tool(session: Session) -> str:
    """Stops at once when cancelled while the tool runs."""
    turn = await begin_tool(session)
    return _describe_stop(turn, await _judge_stop(session, turn))


@check(
    cases={"cancelled": False, "when another call raised": True},
    needs=RUNS_TOOL,
    fix="Run tools in a nursery or TaskGroup that the turn owns. asyncio.gather does not cancel the others.",
)
async def leaves_no_tool_running(session: Session, raises: bool) -> str:
    """Ends its tools before `send` ends."""
    if not raises:
        turn = await begin_tool(session)
        await cancel(session, turn)
    elif session.habits.serial:
        raise DoesNotApply("it asks the model for one call at a time")
    else:
        session.tool_takes(1, on=QUERY, error=RuntimeError("the atlas is missing"))
        session.tool_takes(30 * GRACE, on=OTHER_QUERY)
        turn = await session.watch(calling(CALL + OTHER_CALL))
    if not turn.ended:
        raise DoesNotApply("send did not end")
    if not await session.within(GRACE, lambda: not session.tool.active):
        raise Fail(f"{turn}, and {GRACE} s later the tool was still running")
    return "no tool outlived send"


async def _judge_streams(session: Session, turn: Turn) -> str:
    world = session.world
    if not turn.ended:
        raise DoesNotApply("send did not end")

    def left_open() -> list[str]:
        # Gemini's client cannot close a stream that is left early, and is not among the open streams.
        waiting = [call for call in turn.calls if call._player and call._player._waiting]
        return [f"{call.label} was still open {GRACE} s later" for call in waiting] + [
            f"the stream of {call.label} was never closed\n  opened at {quote(site)}"
            for call, site in world.open_streams.items()
        ]

    if not await session.within(GRACE, lambda: not left_open()):
        if world.watch.outside.parked:
            raise Note(f"{turn}, and a thread, which nothing can cancel, went on waiting for the model")
        raise Fail(f"{turn}, and {left_open()[0]}")
    for call, site in world.collected_streams.items():
        raise Fail(f"only the garbage collector closed the stream of {call.label}\n  opened at {quote(site)}")
    return "every response was closed"


@check(
    cases={
        "a whole answer": ANSWER,
        "a 429": errors.RateLimitError(retry_after=1),
        "a 400": errors.InvalidRequestError(),
        "an error inside the 200": ANSWER.then_fail(errors.OverloadedError(), 1),
    },
    fix=_CLOSE,
)
async def closes_streams(session: Session, first: ReplyLike) -> str:
    """Closes every response, the failed ones too."""
    if session.habits.over_socket:
        raise DoesNotApply("sdk.listen cannot see whether a response that has been sent is closed")
    return await _judge_streams(session, await session.watch(in_order(first, ANSWER)))


@check(
    cases=_STALLS, after=("closes-streams",), fix=f"Make the request in a task that the turn owns. {_CLOSE}"
)
async def closes_streams_when_cancelled(session: Session, stalled: Reply) -> str:
    """Hangs up on the provider when cancelled."""
    turn = await _begin_request(session, in_order(stalled, ANSWER))
    await cancel(session, turn)
    return await _judge_streams(session, turn)


@check(cases=interrupts, needs=("closes-streams", "closes-streams-when-cancelled"), fix=_CLOSE)
async def closes_streams_at_any_interrupt(session: Session, first: Reply | None, everywhere: bool) -> str:
    """Leaves no stream open, whichever checkpoint it is cancelled at."""
    return await _judge_streams(session, await interrupted_turn(session, first, everywhere))


@check(fix="On the way out of the adapter, cancel the agent's background tasks. Give its close() a deadline.")
async def shuts_down(session: Session) -> str:
    """Ends when the adapter's block is left."""
    await session.send(in_order(ANSWER))
    began = session.harness.now
    if not await session.leave(HOUR):
        raise Fail(f"after a plain turn, leaving the adapter had not ended in an hour{session.waits_at}")
    evidence = f"leaving the adapter took {session.harness.now - began:.4g} s"
    if session.harness.now - began > GRACE:
        raise Note(evidence)
    return evidence
