"""After any mishap, the conversation goes on with a request that the provider accepts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ... import errors, reply
from ..._data.reply import Reply
from ..._explore.cuts import Cuts
from ..check import Case, check
from ..session import Session
from ..turn import in_order
from ..verdicts import DoesNotApply, Fail, Note
from .common import (
    ANSWER,
    BREAKS,
    CALL,
    MALFORMED_CALL,
    RUNS_TOOL,
    check_goes_on,
    cut,
    malformed_input,
    tool_turn,
    unless_client_hid_it,
)
from .sweep import first_reply, interrupted_turn, interrupts
from .unwinding import begin_tool, cancel

if TYPE_CHECKING:
    from ..auditor import Auditor

_GOES_ON = ("keeps-history",)
_PAIR_CALLS = (
    "Store the model's message and its calls' results in one step, or in a `finally` add an error result "
    "for each call that has none. Release locks and flags there too."
)


@check(needs=_GOES_ON + RUNS_TOOL, fix=_PAIR_CALLS)
async def survives_tool_error(session: Session) -> str:
    """Can go on after the tool has raised."""
    session.tool_takes(0, error=RuntimeError("the atlas is missing"))
    await session.send(in_order(CALL, ANSWER))
    return await check_goes_on(session)


@check(
    needs=("survives-tool-error",), fix=f"A call whose input does not parse needs a result too. {_PAIR_CALLS}"
)
async def survives_malformed_tool_input(session: Session) -> str:
    """Can go on after a call whose input is not JSON."""
    with malformed_input(session), unless_client_hid_it(session):
        await session.send(in_order(MALFORMED_CALL, ANSWER))
        return await check_goes_on(session)


@check(cases=interrupts, needs=_GOES_ON, fix=_PAIR_CALLS)
async def survives_any_interrupt(session: Session, first: Reply | None, everywhere: bool) -> str:
    """Can go on, whichever checkpoint it was cancelled at."""
    await interrupted_turn(session, first, everywhere)
    return await check_goes_on(session)


@check(needs=("survives-any-interrupt", *RUNS_TOOL), fix=_PAIR_CALLS)
async def survives_cancelled_tool(session: Session) -> str:
    """Can go on after it was cancelled deep into a slow tool."""
    if await cancel(session, await begin_tool(session)) is None:
        raise DoesNotApply("it does not stop when cancelled")
    return await check_goes_on(session)


def _cuts(auditor: Auditor) -> Iterator[Case]:
    first = first_reply(auditor)
    for how, error in BREAKS.items():
        yield Case(f"a reply cut before any content, by {how}", ([cut(ANSWER, error, 0), ANSWER], ANSWER))
        if first is not None:
            yield Case(f"the answer after the tool cut by {how}", ([first, ANSWER], cut(ANSWER, error, 1)))
    if not auditor.habits.streams:
        return
    whole = first or ANSWER
    for cuts in map(Cuts, (whole.break_anywhere(), whole.break_anywhere(errors.OverloadedError()))):
        for option in range(1, cuts.count):
            yield Case(f"a reply {cuts.describe(option)}", ([cuts.play(option), ANSWER], ANSWER))
    if auditor.holds("bounds-attempts"):  # some agents store a broken reply only when they give up
        cuts = Cuts(whole.break_anywhere(errors.TransportError()))
        for option in range(1, cuts.count):
            yield Case(f"every attempt {cuts.describe(option)}", ([cuts.play(option)], ANSWER))


@check(
    cases=_cuts,
    needs=_GOES_ON,
    fix="Of a reply that broke off, keep at most its text, if it has any. Drop its tool calls. "
    "Release locks and busy flags in `finally`.",
)
async def survives_any_cut(session: Session, first: list[Reply], second: Reply) -> str:
    """Can go on, whichever delta a reply broke off at."""
    await session.send(tool_turn(in_order(*first), in_order(second, ANSWER)))
    return await check_goes_on(session)


@check(needs=_GOES_ON, fix="Leave a reply with no content out of the history.")
async def survives_empty_reply(session: Session) -> str:
    """Can go on after the model said nothing. That is rare, so this is at most a note."""
    try:
        await session.send(in_order(reply.stop(), ANSWER))
        return await check_goes_on(session)
    except Fail as failure:
        raise Note(str(failure)) from None
