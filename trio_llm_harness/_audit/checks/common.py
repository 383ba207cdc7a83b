"""The scripts and judgements that several checks share."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from ... import errors, reply
from ..._data.reply import Reply, ReplyLike
from ..._data.request import Request
from ..check import Case, Cases
from ..habits import bare, holds, words_of
from ..session import Session
from ..tool import TOOL, result_for
from ..turn import Script, Turn, in_order
from ..verdicts import DoesNotApply, Fail, Note

CHUNKS = ("Its seat of power ", "has long been ", "the city of Oslo.")
ANSWER = reply.text(*CHUNKS)
WHOLE = "".join(CHUNKS)

QUERY, OTHER_QUERY = "Norway", "Sweden"
CALL = reply.tool_call(TOOL, {"query": QUERY})
OTHER_CALL = reply.tool_call(TOOL, {"query": OTHER_QUERY})

RUNS_TOOL = ("returns-tool-results",)
"""What a check needs if it is about the tool."""

BREAKS: dict[str, errors.LLMError | None] = {
    "a clean end with no finish": None,
    "a reset connection": errors.TransportError(),
    "an error inside the 200": errors.OverloadedError(),
}

MALFORMED_INPUT = '{"query": Norway}'
MALFORMED_CALL = reply.tool_call(TOOL, raw=MALFORMED_INPUT)

_LATER = 600
_EARLIER_ANSWER = "Most people there speak Spanish."


def cut(whole: Reply, error: errors.LLMError | None, after: int | None) -> Reply:
    return whole.then_eof(after) if error is None else whole.then_fail(error, after)


def has_result(request: Request, query: str = QUERY) -> bool:
    return holds(words_of(request), result_for(query))


def tool_turn(ask: Script, then: Script) -> Script:
    """A model that asks for the tool until it is shown a result, as a real one would after a restart."""
    return lambda request: then(request) if request.tool_results or has_result(request) else ask(request)


def calling(call: ReplyLike) -> Script:
    return tool_turn(in_order(call), in_order(ANSWER))


def check_accepted(session: Session) -> None:
    if (refusal := session.refusal) is None:
        return
    evidence = "\n".join(str(refusal).split("\n")[:2])  # the rule and the offending message
    raise (Note if refusal.rule in session.habits.unsure_rules else Fail)(evidence)


def check_not_blank(session: Session, turn: Turn) -> None:
    if turn.returned and session.habits.presents(turn.value, ""):
        raise Fail(f"{turn}, as if the model had answered with nothing")


def on_either_turn(cases: Mapping[str, object]) -> Cases:
    """Each case on a first turn, and then on a second. The check takes the case's value and `second`."""
    return lambda auditor: [
        Case(f"{label}{', on the second turn' * second}", (value, second))
        for second in (False, True)
        for label, value in cases.items()
    ]


async def earlier_turn(session: Session, second: bool) -> Turn | None:
    """If the check is of a second turn, a first one that goes well."""
    return await session.send(in_order(_EARLIER_ANSWER), "What is spoken in Chile?") if second else None


def check_not_stale(session: Session, turn: Turn, earlier: Turn | None) -> None:
    if earlier is None or not earlier.says(_EARLIER_ANSWER):
        return
    if session.habits.presents(turn.value, _EARLIER_ANSWER) or bare(str(turn.value)) == bare(
        str(earlier.value)
    ):
        raise Fail(f"{turn}, the answer to the prompt before, as if it were new")


@contextmanager
def only_a_note_on(session: Session, wire: str, why: str) -> Iterator[None]:
    """On that route, a failure in the block is only a note."""
    try:
        yield
    except Fail as failure:
        if session.habits.wire != wire:
            raise
        raise Note(f"{failure}\n{why}") from None


@contextmanager
def malformed_input(session: Session) -> Iterator[None]:
    """For a block that plays `MALFORMED_CALL`, which not every API can send."""
    if session.habits.wire == "gemini" or (session.habits.wire == "anthropic" and not session.habits.streams):
        raise DoesNotApply("its API sends a call's input already parsed")
    with only_a_note_on(
        session, "anthropic", "Anthropic's API does this only with fine-grained tool streaming."
    ):
        yield


def unless_client_hid_it(session: Session) -> AbstractContextManager[None]:
    """For a block that judges whether the agent overlooked `MALFORMED_CALL`."""
    why = "`llm.client` leaves such a call out of `tool_calls`. A real client may raise instead."
    return only_a_note_on(session, "client", why)


async def check_goes_on(session: Session) -> str:
    """The conversation must take another prompt: at once, or when a circuit breaker has had its time."""
    turn = await session.send(in_order(ANSWER), "And how old is the city?")
    check_accepted(session)
    if not turn.calls:
        await session.within(_LATER)
        turn = await session.send(in_order(ANSWER), "Are you still there?")
        check_accepted(session)
    if not turn.calls:
        raise Fail(f"later prompts never reached the model: {turn}")
    return "the next request was accepted"
