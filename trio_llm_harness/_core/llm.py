"""The fake model: takes requests by any route, and gives each its scripted reply."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

import trio

from .. import reply as builders
from .._data.failures import HarnessError, RequestRefused, Stalled, UnexpectedRequest
from .._data.http import HttpRequest
from .._data.reply import Reply, ReplyFunction, as_reply
from .._data.request import Request, describe_request
from .._data.rules import RuleSet, Violation
from .._data.values import check_function, plural, wrong_type
from ..errors import LLMError
from .archive import Archive, Requests
from .call import Call
from .client import FakeClient, LLMClient
from .endpoint import UNSCRIPTED, Endpoint
from .ledger import FAILURES, Aborted
from .player import Player
from .ratelimit import Limiter
from .sites import quote, user_caller
from .trio_internals import throw
from .waits import notify

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

Transform = Callable[[Request], Request]

_MOST_SHOWN = 5
_NO_KEYWORDS: dict[str, Any] = {}


class FakeLLM(Endpoint[Call]):
    """A scripted model.

    Wherever it takes a reply, a `str`, an exception, a list of events or a function of the `Request`
    (sync or async) may stand for one. `when=` is a predicate on the `Request`.
    """

    name: str
    client: LLMClient
    """The in-process client. For a vendor's own client, see `sdk`."""

    def __init__(self, world: World, name: str | None = None) -> None:
        super().__init__(world, "request" if name is None else f"{world.unique(name)!r} request")
        self.name = name or "llm"
        self.client = FakeClient(self)
        self._rules = RuleSet()
        self._archive = Archive()
        self._transform: Transform | None = None
        self._limiter: Limiter | None = None
        self._provider: Any = None  # the wire layer's memory of this model, kept for the layers above

    @property
    def requests(self) -> Sequence[Request]:
        """The requests so far, in order of arrival."""
        return Requests(calls=self._calls)

    @property
    def transform_request(self) -> Callable[[Transform | None], None]:
        """Assign it a function, or call it with one, to normalise each request before it is recorded.

        Only the recorded copy changes: rules, `when` and reply functions see what was sent.
        """
        return self._set_transform

    @transform_request.setter
    def transform_request(self, transform: Transform | None) -> None:
        self._set_transform(transform)

    def _set_transform(self, transform: Transform | None) -> None:
        if transform is not None:
            check_function("transform_request", transform)
        self._transform = transform

    def ignore_rules(self, *names: str) -> None:
        """Switch off request rules by name."""
        self._rules.ignore(*names)

    def enable_rules(self, *names: str) -> None:
        """Switch on request rules that are off by default because the evidence for them is thin."""
        self._rules.enable(*names)

    def rate_limit(
        self, *, requests_per_minute: int | None = None, tokens_per_minute: int | None = None
    ) -> None:
        """Answer requests past these rates with a 429, which uses up no reply. With neither, lift the limit.

        Each limit starts full and refills steadily in virtual time. A request costs the estimate of its
        input tokens plus its `max_tokens`. Under an SDK, responses have the provider's rate-limit headers.
        """
        self._world.check_open()
        self._limiter = Limiter(self._world.clock.read, requests_per_minute, tokens_per_minute)

    def __repr__(self) -> str:
        return f"<FakeLLM {self.name!r}, {plural(len(self._calls), 'request')}>"

    def _accept(self, reply: Any) -> Reply | ReplyFunction:
        if type(reply) is str:
            return as_reply(reply)
        if callable(reply) and not isinstance(reply, type):
            if inspect.isasyncgenfunction(reply):
                raise TypeError(f"{reply.__name__} yields events, so wrap it: reply.stream({reply.__name__})")
            if getattr(builders, name := getattr(reply, "__name__", ""), False) is reply:
                raise TypeError(f"reply.{name} builds a reply, so call it: reply.{name}(...)")
            function: ReplyFunction = reply
            return function
        checked = as_reply(reply)
        if checked.breaks:
            self._world.need_explorer("break_anywhere").scripted(checked)
        return checked

    def _describe(self, item: Any) -> str:
        return str(item) if isinstance(item, Reply) else f"the function {getattr(item, '__name__', item)}"

    def _arrive(
        self, request: Request, violation: Violation | None, http: HttpRequest | None = None
    ) -> Player:
        """Record a request and give it its reply and its gate, before any waiter wakes."""
        world = self._world
        world.requests += 1
        call = Call(self, request, http)
        call._player = player = Player(call, world.requests)
        try:
            if world.requests > world.limits.requests:
                raise self._runaway(call)
            world.watch.progress()
            if self._transform is not None:
                call._request = self._transformed(call, self._transform)
            if violation is not None:
                self._refuse(call, violation)
                player.load(as_reply(violation.error))
                return player
            if self._limiter is not None and (refusal := self._limiter.admit(request)) is not None:
                player.load(as_reply(refusal))
                return player
            script = self._take(call, (request,), _NO_KEYWORDS)
            if script is UNSCRIPTED and not world.scenarios:
                raise world.ledger.record(self._unexpected(call))
            if self._gates and (hold := self._hold_at_gate(call, (request,), _NO_KEYWORDS)) is not None:
                player.steps.append(hold)
            if type(script) is Reply:
                player.load(script)
            elif script is UNSCRIPTED:
                self._await_manual(call)
            else:
                self._ask(player, script)
        except BaseException as error:
            call._finish("failed", error)
            call._close()
            raise
        finally:
            if self._room:
                notify(self._room)
        return player

    def _await_manual(self, call: Call) -> None:
        assert call._player is not None
        feed = call._player.open_feed()
        scenarios = self._world.scenarios
        if scenarios and all(scenario._leaving for scenario in scenarios):
            feed.fail(scenarios[-1]._unhandled(call))
        else:
            self._await_test(call)

    def _ask(self, player: Player, function: ReplyFunction) -> None:
        async def finish(pending: Awaitable[object]) -> None:
            try:
                player.load(as_reply(await pending))
            except FAILURES as error:
                self._function_failed(player, error)

        try:
            result = function(player.call._original)
            if inspect.isawaitable(result):
                player.open_feed().spawn(lambda: finish(result))
            else:
                player.load(as_reply(result))
        except FAILURES as error:
            self._function_failed(player, error)

    def _function_failed(self, player: Player, error: BaseException) -> None:
        if not isinstance(error, LLMError):
            error = self._script_error(player.call, "the reply function", error)
        player.open_feed().fail(error)

    def _transformed(self, call: Call, transform: Transform) -> Request:
        try:
            result: object = transform(call.request)
            if not isinstance(result, Request):
                raise wrong_type("its result", "a Request", result)
        except Exception as error:
            raise self._script_error(call, "transform_request", error) from error
        return result

    def _refuse(self, call: Call, violation: Violation) -> None:
        rule = violation.rule
        if self._rules.in_force(rule, sure=False):  # the test enabled it, so the evidence may be thin
            verb, way_out = "may", f"leave {rule!r} out of llm.enable_rules(...)"
        else:
            verb, way_out = "would", f"call llm.ignore_rules({rule!r})"
        error = RequestRefused(
            f"{call.label} breaks the rule {rule!r}, so the real provider {verb} refuse it.\n"
            f"{violation.explanation}\n"
            f"  sent from {quote(user_caller())}\n"
            f"If your provider accepts this, {way_out}."
        )
        error.rule = rule
        self._world.ledger.record(error)

    def _unexpected(self, call: Call) -> HarnessError:
        request = call.request
        lines = [
            f"{call.label} has no scripted reply.",
            f"  it asks: {describe_request(request)}",
            f"  sent from {quote(user_caller())}",
        ]
        skipped = [*self._queue, *self._matched_fallbacks]
        lines += [f"  its when= does not match: {self._describe_pushed(p)}" for p in skipped[:_MOST_SHOWN]]
        answered = [c for c in self._calls[-_MOST_SHOWN - 1 : -1] if c._end]
        lines += [f"  {c.label} was: {c._narrate(c.state)}" for c in answered]
        if not skipped:
            lines.append("The script is used up." if call.number > 1 else "Nothing was scripted.")
        lines.append("If this request is right, add a reply with llm.push(...) or llm.always(...).")
        if self._room:  # the test is waiting for a request
            lines.append("To answer it through next_call(), push reply.manual() or use harness.scenario().")
        return UnexpectedRequest("\n".join(lines))

    def _runaway(self, call: Call) -> BaseException:
        world = self._world
        if (reported := world.ledger.stall) is not None:
            return Aborted(reported)
        reason = (
            f"{call.label} passes limits.requests ({world.limits.requests:,}). "
            f"It asks: {describe_request(call.request)}\n  sent from {quote(user_caller())}"
        )
        advice = (
            "Look for a tool loop or a retry loop with no bound, or raise harness.limits.requests. "
            "A bound that reads the `time` module needs harness.patch_time()."
        )
        error = world.ledger.record(Stalled(f"{reason}\n{advice}"))
        if trio.lowlevel.current_task() is not world.watch.body:
            throw(world.watch.body, error)
        return error
