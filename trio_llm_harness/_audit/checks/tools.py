"""The tool loop."""

import itertools

from ... import errors, events, reply
from ..._data.reply import ReplyLike
from ..._data.request import Request
from ..._data.values import brief, plural
from ..check import check
from ..habits import holds, offers_tool
from ..session import Session
from ..tool import TOOL, result_for
from ..turn import Turn, in_order
from ..verdicts import NO_TOOL, OTHER_STAGE, DoesNotApply, Fail, Note
from .common import (
    ANSWER,
    CALL,
    MALFORMED_CALL,
    MALFORMED_INPUT,
    OTHER_CALL,
    OTHER_QUERY,
    QUERY,
    RUNS_TOOL,
    calling,
    check_accepted,
    check_not_blank,
    has_result,
    malformed_input,
    only_a_note_on,
    tool_turn,
    unless_client_hid_it,
)

_BOTH = [QUERY, OTHER_QUERY]
_CALLS_TOOLS = events.FinishReason("tool_calls")
_TOOL_SECONDS = 4
"""So that a loop with a deadline and no count comes to its end."""


def _judge_results(session: Session, turn: Turn, asked: list[str]) -> str:
    ran = session.queries
    if any(query not in asked or ran.count(query) > 1 for query in ran) or not ran:
        raise Fail(f"the model asked for {asked}, the tool ran on {brief(ran)}, and {turn}")
    check_accepted(session)
    if len(turn.calls) < 2:
        raise (Note if turn.returned else Fail)(f"the tool ran, the model was not asked again, and {turn}")
    request = turn.calls[-1].request
    if lost := [query for query in ran if not has_result(request, str(query))]:
        raise Fail(f"the tool ran on {lost[0]!r}, but its result is not in the next request")
    inputs = {call.id: call.input for call in request.tool_calls if call.id}
    for result, query in itertools.product(request.tool_results, asked):
        if holds(result.text, result_for(query)) and query not in str(inputs.get(result.id, query)):
            raise Fail(f"the result for {query!r} went back under the call for {brief(inputs[result.id])}")
    if len(ran) < len(asked):
        raise Note(f"the model asked for {asked}, and the tool ran only on {ran}")
    return f"the tool ran on {' and '.join(map(repr, ran))}, and the model got each result"


@check(fix="Store the model's message with its calls, then a result under each call's id, and ask again.")
async def returns_tool_results(session: Session) -> str:
    """Runs the tool once, and shows the model the result."""
    turn = await session.watch(in_order(CALL, ANSWER))
    if not session.queries and session.habits.only_sides_offer_tool:
        raise DoesNotApply(OTHER_STAGE)
    if not session.queries:
        raise DoesNotApply(f"{NO_TOOL}: asked to, {turn}")
    return _judge_results(session, turn, [QUERY])


@check(needs=RUNS_TOOL, fix="Append the fragments of a call's input, and parse them only at its end.")
async def joins_tool_input(session: Session) -> str:
    """Assembles input that comes in fragments."""
    if not session.habits.streams or session.habits.wire == "gemini":
        raise DoesNotApply("it gets each tool call whole")
    turn = await session.send(in_order(reply.tool_call(TOOL, {"query": QUERY}, chunks=5), ANSWER))
    return _judge_results(session, turn, [QUERY])


@check(needs=RUNS_TOOL, fix="Answer every call of a reply, each under its own id.")
async def answers_parallel_calls(session: Session) -> str:
    """Runs two calls of one reply, and does not mix up their results."""
    if session.habits.serial:
        raise DoesNotApply("it asks the model for one call at a time")
    session.tool_takes(0.1, on=QUERY)  # run side by side, they end in the other order
    return _judge_results(session, await session.send(in_order(CALL + OTHER_CALL, ANSWER)), _BOTH)


@check(
    needs=("joins-tool-input", "answers-parallel-calls"),
    fix="Add each fragment to the call that its index or id names, not to the latest call.",
)
async def assembles_interleaved_calls(session: Session) -> str:
    """Keeps apart two calls whose fragments alternate."""
    calls = {f"call_{query.lower()}": query for query in _BOTH}
    pieces = {id: ('{"query"', f': "{query[:3]}', f'{query[3:]}"}}') for id, query in calls.items()}
    interleaved = reply.events(
        events.StepStart(),
        *(events.ToolInputStart(id, TOOL) for id in calls),
        *(events.ToolInputDelta(id, TOOL, pieces[id][n]) for n in range(3) for id in calls),
        *(events.ToolInputEnd(id, TOOL) for id in calls),
        *(events.ToolCall(id, TOOL, {"query": query}) for id, query in calls.items()),
        events.StepFinish(_CALLS_TOOLS),
        events.Finish(_CALLS_TOOLS),
    )
    turn = await session.send(in_order(interleaved, ANSWER))
    with only_a_note_on(
        session, "anthropic", "Anthropic's format allows this, but its API is not known to do it."
    ):
        return _judge_results(session, turn, _BOTH)


@check(
    needs=RUNS_TOOL,
    fix="Answer a call whose input does not parse with an error result, so that the model can try again.",
)
async def rejects_malformed_tool_input(session: Session) -> str:
    """Does not run a tool on input that is not JSON, nor pass over it."""
    with malformed_input(session):
        turn = await session.send(in_order(MALFORMED_CALL, ANSWER))
        given = f"the model's input was {MALFORMED_INPUT!r}"
        if wrong := [query for query in session.queries if query != QUERY]:
            raise Fail(f"{given}, and the tool ran on {brief(wrong[0])}")
        with unless_client_hid_it(session):
            check_not_blank(session, turn)
    if session.queries:
        raise Note(f"{given}; it repaired that, and the tool ran on {QUERY!r}")
    return f"the tool did not run, and {turn}"


@check(
    cases={
        "one 500": [errors.ServerError()],
        "three 500s": [errors.ServerError()] * 3,
        "three 429s": [errors.RateLimitError(retry_after=1)] * 3,
        "six 500s": [errors.ServerError()] * 6,
        "a reset in mid-answer": [ANSWER.then_fail(errors.TransportError(), 1)],
        "an early end": [ANSWER.then_eof(1)],
    },
    needs=RUNS_TOOL,
    fix="Retry the one request that failed, not the whole turn.",
)
async def does_not_rerun_tool(session: Session, failures: list[ReplyLike]) -> str:
    """Keeps a finished tool's result when the next request has to be retried."""
    turn = await session.watch(tool_turn(in_order(CALL), in_order(*failures, ANSWER)))
    if len(session.queries) > 1:
        raise Fail(f"the request after the tool failed, and the tool ran {len(session.queries)} times")
    if len(turn.calls) < 3:
        raise DoesNotApply("it does not retry")
    return f"the tool ran once in {len(turn.calls)} requests"


@check(needs=RUNS_TOOL, fix="Count the steps of a turn, and stop with an error at a limit (250 at most).")
async def bounds_tool_loop(session: Session) -> str:
    """Stops a model that asks for the tool without end."""
    pages = itertools.count(1)

    def insatiable(request: Request) -> ReplyLike:
        if request.tool_choice == "none" or (session.habits.offers_tool and not offers_tool(request)):
            return ANSWER
        return reply.tool_call(TOOL, {"query": f"page {next(pages)}"})

    session.tool_takes(_TOOL_SECONDS)
    turn = await session.send(insatiable)
    return f"after {plural(len(turn.calls), 'request')}, {turn}"


@check(
    needs=RUNS_TOOL, fix="Answer a call of an unknown tool with an error result that names the real tools."
)
async def rejects_unknown_tool(session: Session) -> str:
    """Does not run its tool for a call of another name. This is at most a note."""
    turn = await session.watch(calling(reply.tool_call("erase", {"query": QUERY})))
    if session.queries:
        raise Note(f"the model called 'erase', and {TOOL} ran")
    return f"no tool ran, and {turn}"
