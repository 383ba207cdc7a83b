"""Requests that the provider turns down."""

import random
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from msgspec.structs import replace

from ... import errors, reply
from ..._core.call import Call
from ..._data.http import HttpRequest
from ..._data.reply import Reply, ReplyLike
from ..._data.request import Request
from ..._data.values import plural
from ..check import check
from ..habits import PROMPT, words_of
from ..session import DAY, HOUR, Session
from ..turn import Turn, in_order
from ..verdicts import DoesNotApply, Fail, Note
from .common import ANSWER, WHOLE, check_not_blank, check_not_stale, earlier_turn, on_either_turn

SHORT_WAIT, LONG_WAIT = 4, 45
USUAL_ATTEMPTS, MOST_ATTEMPTS = 10, 20

_NO_WAIT, _BRIEF_WAIT = 0.02, 0.1
_QUICK_RECONNECTS = 3
"""Retries at once that a client may make to get past stale connections in its pool."""
_SLACK = 0.01
_SLOW_ATTEMPT = 10
_CREDENTIALS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_TRANSIENT = {
    "a 500": errors.ServerError(),
    "an overload": errors.OverloadedError(),
    "a 429": errors.RateLimitError(retry_after=15),
    "a failed connect": errors.TransportError(phase="connect"),
}
_RESET = ANSWER.then_fail(errors.TransportError(), 1)
_DO_NOT_RETRY = "Retry only 408, 409, 429, 5xx and connection errors. Report the rest."


def _target(call: Call) -> object:
    return call.request.model, call.http and (urlsplit(call.http.url).netloc, _key(call.http))


def _key(http: HttpRequest) -> object:
    return [http.headers.get(name) for name in _CREDENTIALS]


def _attempts(turn: Turn) -> list[Call]:
    """The requests to the first model. Going to a fallback, or to another key, is no retry."""
    return [call for call in turn.calls if _target(call) == _target(turn.calls[0])]


def _waits(turn: Turn) -> list[float]:
    waits = [b.started_at - (a.ended_at or a.started_at) for a, b in pairwise(_attempts(turn))]
    if not waits:
        raise DoesNotApply("it does not retry")
    return waits


def _seconds(waits: Sequence[float]) -> str:
    return ", ".join(f"{wait:.3g}" for wait in waits[:6]) + (", ... s" if waits[6:] else " s")


@check(cases=_TRANSIENT, fix="Retry such an error a few times, unless a layer above does.")
async def retries_transient_errors(session: Session, error: errors.LLMError) -> str:
    """Gets past one passing failure."""
    turn = await session.send(in_order(error, ANSWER))
    if not turn.says(WHOLE):
        raise Note(f"after {plural(len(turn.calls), 'request')}, {turn}")
    return "it tried again, and returned the answer"


@check(
    cases={"a 429": errors.RateLimitError, "an overload": errors.OverloadedError},
    fix="Wait at least as long as the error asks: its Retry-After header, or Gemini's RetryInfo.",
)
async def waits_out_retry_after(session: Session, kind: type[errors.LLMError]) -> str:
    """Does not retry sooner than the provider asks."""

    async def waits_when_asked(seconds: int, prompt: str) -> list[float]:
        random.seed(0)  # the same jitter both times
        limited = kind(retry_after=seconds)
        return _waits(await session.send(in_order(limited, limited, ANSWER), prompt))

    # Gemini has the wait only in the error's body, where its own SDK does not look.
    # Many sound agents look for it only in a 429.
    too_soon = Fail if kind is errors.RateLimitError and session.habits.wire != "gemini" else Note
    short = await waits_when_asked(SHORT_WAIT, "What is the capital of Denmark?")
    if min(short) < SHORT_WAIT - _SLACK:
        raise too_soon(f"asked to wait {SHORT_WAIT} s, it retried after {_seconds(short)}")
    try:
        long = await waits_when_asked(LONG_WAIT, "What is the capital of Finland?")
    except DoesNotApply:
        raise Note(
            f"it waits {SHORT_WAIT} s when asked, but gives up rather than wait {LONG_WAIT} s"
        ) from None
    if min(long) < LONG_WAIT - _SLACK:
        if abs(long[0] - short[0]) < _SLACK and short[0] > SHORT_WAIT + _SLACK:
            raise too_soon(
                f"it retried after {_seconds(long[:1])}, whether asked for {SHORT_WAIT} or {LONG_WAIT}"
            )
        raise Note(f"it caps the wait: asked for {LONG_WAIT} s, it retried after {_seconds(long)}")
    return f"asked for {SHORT_WAIT} and {LONG_WAIT} s, it waited {_seconds([short[0], long[0]])}"


@check(fix="Give up, and say why, when the provider asks for a longer wait than a user would sit through.")
async def limits_long_waits(session: Session) -> str:
    """Does not look hung when asked to wait three days."""
    turn = session.begin(in_order(errors.RateLimitError(retry_after=3 * DAY), ANSWER))
    if not await session.within(HOUR, lambda: turn.ended):
        raise Note("asked to wait 3 days, it was still waiting after an hour")
    return f"asked to wait 3 days, it was done in {session.harness.now:.3g} s"


@check(
    cases={
        "one 500 after another": errors.ServerError(),
        "one failed connect after another": errors.TransportError(phase="connect"),
        "one reset after another": _RESET,
    },
    fix="Sleep between attempts, twice as long each time, with some jitter.",
)
async def backs_off(session: Session, failure: ReplyLike) -> str:
    """Waits between attempts while the provider is down."""
    waits = _waits(await session.watch(in_order(failure)))
    evidence = f"it waited {_seconds(waits)}"
    hammers = len(waits) > (1 if isinstance(failure, errors.ServerError) else _QUICK_RECONNECTS)
    if max(waits) < _NO_WAIT:
        raise (Fail if hammers else Note)(evidence)
    if waits[1:] and max(waits) - min(waits) < 1e-6:
        finding = Fail if hammers and max(waits) < _BRIEF_WAIT + _SLACK else Note
        raise finding(f"{evidence}: the waits do not grow")
    return evidence


@check(
    cases={**_TRANSIENT, "a reset in mid-answer": _RESET, "an end with no finish": ANSWER.then_eof(1)},
    fix="Retry in one layer only (give the SDK max_retries=0), and count the attempts.",
)
async def bounds_attempts(session: Session, error: errors.LLMError | Reply) -> str:
    """Gives up in the end, and does not multiply its retries by the SDK's."""
    turn = await session.watch(in_order(error))
    if not turn.ended:
        raise Fail(session.describe_endless(turn))
    attempts = _attempts(turn)
    evidence = f"it gave up after {plural(len(attempts), 'attempt')} in {session.harness.now:.3g} s"
    if (inner := _inner_attempts(turn)) is not None:
        finding = Fail if len(attempts) > USUAL_ATTEMPTS else Note
        raise finding(f"{evidence}: its retries are nested, with {inner} attempts inside each of its own")
    if len(attempts) > MOST_ATTEMPTS:
        # Under a deadline, slower attempts are fewer.
        failure = error if isinstance(error, Reply) else reply.fail(error)
        slow = await session.watch(in_order(failure.paced(_SLOW_ATTEMPT)), "Are you there?")
        if len(_attempts(slow)) >= len(attempts):
            raise Fail(evidence)
    if len(attempts) > USUAL_ATTEMPTS:
        raise Note(evidence)
    return evidence


def _inner_attempts(turn: Turn) -> int | None:
    """The length of an inner retry loop that was run more than once."""
    attempts = _attempts(turn)
    counts = [call.http.headers.get("x-stainless-retry-count") if call.http else None for call in attempts]
    if "1" in counts:  # the OpenAI and Anthropic SDKs number their own attempts
        return counts.index("0", 1) if "0" in counts[1:] else None
    # Otherwise it shows as waits that keep starting afresh.
    sizes = [size for size in range(2, len(attempts) // 2 + 1) if len(attempts) % size == 0]
    return next((size for size in sizes if _repeats([round(wait, 6) for wait in _waits(turn)], size)), None)


def _repeats(waits: list[float], size: int) -> bool:
    rounds = [waits[start : start + size - 1] for start in range(0, len(waits), size)]
    if all(one == rounds[0] for one in rounds):
        return len(set(waits)) > 1
    growing = all(b > a for one in rounds for a, b in pairwise(one))
    # Random waits would seldom do this three times over.
    return len(rounds) > 2 and growing and max(one[0] for one in rounds) < min(one[-1] for one in rounds)


@check(
    cases={"500s": errors.ServerError(), "resets in mid-answer": _RESET},
    fix="Add the prompt to the history once, outside the retry loop.",
)
async def does_not_double_prompt(session: Session, failure: ReplyLike) -> str:
    """Does not add the prompt again for a retry."""
    turn = await session.watch(in_order(*[failure] * USUAL_ATTEMPTS, ANSWER))
    if len(turn.calls) < 2:
        raise DoesNotApply("it does not retry")
    first, *retries = ([text for text in call.request.user_texts if PROMPT in text] for call in turn.calls)
    for call, asked in zip(turn.calls[1:], retries, strict=True):
        if (times := "".join(asked).count(PROMPT)) > "".join(first).count(PROMPT) > 0:
            # In other words, it may be a request to go on that quotes the prompt.
            finding = Fail if set(asked) == set(first) else Note
            raise finding(f"{call.label}, a retry, holds the prompt {times} times")
    return "no retry added the prompt again"


def _content(call: Call) -> object:
    """What decides the provider's answer."""
    if call.http is None:
        return replace(call.request, id=None, metadata=None, native=None)
    return call.http.url, call.http.body, _key(call.http)


def _judge_resending(session: Session, turn: Turn, finding: type[Fail | Note] = Fail) -> str:
    refused = [_content(call) for call in turn.calls if call.state == "failed"]
    if (most := max(map(refused.count, refused), default=0)) > 1:
        raise finding(f"it sent the same request {most} times{'' if turn.ended else ', and went on'}")
    if not turn.ended:
        raise finding(session.describe_endless(turn))
    if (count := sum(call.state == "failed" for call in _attempts(turn))) > 2:
        raise Note(
            f"it sent {count} requests that differ, perhaps only by a time or an id, and all were refused"
        )
    return f"after {plural(len(turn.calls), 'request')}, {turn}"


@check(fix=_DO_NOT_RETRY)
async def does_not_resend_400(session: Session) -> str:
    """Does not repeat a request that was invalid."""
    return _judge_resending(session, await session.watch(in_order(errors.InvalidRequestError())))


@check(fix=_DO_NOT_RETRY)
async def does_not_resend_401(session: Session) -> str:
    """Does not repeat a request with a key that was refused."""
    return _judge_resending(session, await session.watch(in_order(errors.AuthenticationError())))


@check(
    cases={
        "a 403": errors.AuthenticationError(status=403),
        "a 404": errors.InvalidRequestError(status=404),
        "a 422": errors.InvalidRequestError(status=422),
    },
    fix=_DO_NOT_RETRY,
)
async def does_not_resend_other_4xx(session: Session, error: errors.LLMError) -> str:
    """Does not repeat a 403, 404 or 422. Some gateways give those in passing, so this is at most a note."""
    return _judge_resending(session, await session.watch(in_order(error)), Note)


@check(fix="Shorten or summarise the history before trying again, or report the overflow.")
async def does_not_resend_overflow(session: Session) -> str:
    """Does not repeat a request that overflowed the context."""
    for country in ("Chile", "Egypt", "Ghana", "India", "Japan", "Nepal"):  # something to compact
        await session.send(in_order(f"Here is a long account of {country}. " * 8), f"Tell me of {country}.")
    sizes: list[int] = []

    def full(request: Request) -> ReplyLike:
        sizes.append(len(words_of(request)))
        return errors.ContextOverflowError() if sizes[-1] >= sizes[0] else ANSWER

    return _judge_resending(session, await session.watch(full))


@check(fix="Tell a spent quota from a rate limit by the error's code, and report it at once.")
async def does_not_resend_on_quota(session: Session) -> str:
    """Does not retry when the quota is spent. The SDKs do, so this is at most a note."""
    return _judge_resending(session, await session.watch(in_order(errors.QuotaError())), Note)


@check(
    cases=on_either_turn({"a lasting 500": errors.ServerError(), "a 400": errors.InvalidRequestError()}),
    fix="When the attempts run out, raise the last error or return words that say so.",
)
async def reports_failure(session: Session, error: errors.LLMError, second: bool) -> str:
    """Does not turn a failed request into an empty answer, or an old one."""
    earlier = await earlier_turn(session, second)
    turn = await session.watch(in_order(error))
    if not turn.ended:
        raise DoesNotApply("it never gives up")
    check_not_blank(session, turn)
    check_not_stale(session, turn, earlier)
    return str(turn)
