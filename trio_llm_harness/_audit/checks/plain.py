"""Turns in which nothing goes wrong."""

import json
from collections.abc import Callable

from ... import reply
from ..._data.values import brief, plural
from ..check import check
from ..evidence import describe_error
from ..habits import PROMPT, Habits, holds, offers_tool, remark, words_of
from ..session import HOUR, Session
from ..turn import in_order
from ..verdicts import BrokenAdapter, Fail, Note
from .common import ANSWER, WHOLE, check_accepted


async def learn_habits(session: Session, learn: Callable[[Habits], None]) -> str:
    """No check means anything unless a prompt reaches the model and its answer comes back."""
    turn = session.begin(in_order(ANSWER))
    await session.within(HOUR, lambda: turn.ended)
    waits_at = "" if turn.ended else session.waits_at
    await session.within(1)  # for side requests in the background
    calls = session.harness.llm.calls
    answered = [call for call in calls if turn.says(remark(call.number))]
    if not answered:
        causes = [f"\n{describe_error(error)}" for error in session.world.ledger.errors[:1]]
        seen = f"the model answered {plural(len(calls), 'request')}" if calls else "no request reached `llm`"
        if turn.returned and calls:
            seen += f", the last with {brief(remark(len(calls)))}"
        raise BrokenAdapter(f"in a plain turn {seen}, and {turn}{waits_at}{''.join(causes)}") from turn.error
    main = max(answered, key=lambda call: (offers_tool(call.request), call.request.stream, call.number))
    learn(Habits(main, calls, str(turn.value)))
    return str(turn)


async def open_again(session: Session) -> str:
    """Every run needs a new agent, with nothing kept from the run before."""
    turn = await session.watch(in_order(WHOLE))
    if not turn.calls:
        raise BrokenAdapter(f"opened a second time, the agent never reached its new `llm`: {turn}")
    if len(turn.calls) > 1:
        raise BrokenAdapter(
            f"a plain turn makes {len(turn.calls)} requests that look alike, so a retry cannot be told from "
            "one of the others. Set the agent up to make one, or to word each in a fixed way of its own"
        )
    if turn.calls[0].request.user_texts.count(PROMPT) > session.habits.prompts:
        raise BrokenAdapter("opened a second time, the agent still had the first time's conversation")
    await session.close()
    if (error := session.adapter.job.error) is not None:
        raise BrokenAdapter(f"leaving the adapter raised {describe_error(error)}") from error
    return str(turn)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@check(fix="Append each text delta once, in order, and decode the bytes as UTF-8.")
async def joins_text(session: Session) -> str:
    """Returns a streamed answer whole."""
    chunks = ("Tromsø ", "is ", "very ", "very ", "far north: 北 🧭")
    turn = await session.send(in_order(reply.text(*chunks)))
    whole = "".join(chunks)
    if not turn.says(whole):
        evidence = f"the model said {whole!r} in {len(chunks)} pieces, and {turn}"
        if not turn.says(json.dumps(whole)[1:-1]):
            raise Fail(evidence)
        if not _is_json(str(turn.value)):
            raise Note(f"{evidence}, which has JSON's escapes but is not JSON")
    return f"an answer in {len(chunks)} pieces came back whole"


@check(fix="Keep one conversation for the whole of the adapter's block, or the history checks prove little.")
async def keeps_history(session: Session) -> str:
    """Shows the model the turn before."""
    await session.send(in_order(ANSWER))
    turn = await session.send(in_order(ANSWER), "And how old is the city?")
    check_accepted(session)
    if not turn.calls:
        raise Fail(f"a second prompt never reached the model: {turn}")
    shown = words_of(turn.calls[0].request)
    if missing := [name for name, text in (("prompt", PROMPT), ("answer", WHOLE)) if not holds(shown, text)]:
        raise Note(f"the second request lacks the first turn's {' and '.join(missing)}")
    return "the second request holds the first turn"
