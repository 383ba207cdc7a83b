"""Stubs: recorded, gateable async functions, scripted like the fake model."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import outcome
import trio

from .._data.failures import HarnessError
from .._data.marks import Hang, Mark
from .._data.reply import Reply, as_error
from .._data.sources import Manual, Silent
from .._data.values import brief, check_function, snapshot
from .endpoint import UNSCRIPTED, BaseCall, Endpoint, When
from .gate import Gate
from .ledger import FAILED_CHECKS
from .sides import Side
from .waits import notify

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

if TYPE_CHECKING:  # so that a bare `Stub` is a whole type
    from typing_extensions import ParamSpec, TypeVar

    P = ParamSpec("P", default=...)
    T = TypeVar("T", covariant=True, default=Any)
else:
    from typing import ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T", covariant=True)

_BY_HAND = object()


class StubCall(BaseCall):
    """One call of a stub. Dicts and lists among its arguments are copies, taken when it was made."""

    __slots__ = ("_answer", "_answered", "_shielded", "args", "arguments", "kwargs", "result")

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    arguments: dict[str, Any]
    """The arguments by name, with defaults filled in. With no wrapped function, only the keywords."""
    result: Any
    """What it returned, once its state is `"completed"`."""
    _answer: outcome.Outcome[Any]  # these two are set only for a call that the test answers
    _answered: trio.Event

    def __init__(self, endpoint: _Stubbed, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = tuple(map(_record, args))
        self.kwargs = self.arguments = {name: _record(value) for name, value in kwargs.items()}
        if endpoint.signature is not None:
            bound = endpoint.signature.bind(*self.args, **self.kwargs)
            bound.apply_defaults()
            self.arguments = dict(bound.arguments)
        self.result = None
        self._shielded = False
        super().__init__(endpoint)

    def resolve(self, value: object = None) -> None:
        """Make a waiting call return `value`."""
        self._settle(outcome.Value(value))

    def reject(self, error: BaseException) -> None:
        """Make a waiting call raise `error`."""
        self._settle(outcome.Error(as_error(error)))

    def _settle(self, answer: outcome.Outcome[Any]) -> None:
        self._check_awaiting()
        self._awaiting, self._answer = False, answer
        self._answered.set()

    def _how_to_answer(self) -> str:
        return "resolve() or reject()"

    def _status(self) -> str:
        return super()._status() + ("; with shield=True, no cancellation ends it" if self._shielded else "")

    def _narrate(self, kind: str) -> str:
        if kind == "arrived":
            return f"called with {_show_arguments(self.args, self.kwargs)}"
        if kind == "completed":
            return f"returned {brief(self.result)}"
        return "cancelled" if kind == "abandoned" else super()._narrate(kind)


def _record(value: Any) -> Any:
    # A subclass is the user's own object, and a structure that contains itself has no copy.
    try:
        return snapshot(value) if type(value) in (dict, list) else value
    except RecursionError:
        return value


def _show_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return "(" + ", ".join([*map(brief, args), *(f"{k}={brief(v)}" for k, v in kwargs.items())]) + ")"


@runtime_checkable
class Stub(Protocol[P, T]):
    """A real `async def` function, with the fake model's verbs as attributes.

    A call is answered by the queue, else by `always`, else by the wrapped function, else it waits for
    `call.resolve` or `call.reject`. Of what is scripted, an exception is raised, a callable is called with
    the arguments, and anything else is returned; `outcome.Value(x)` returns `x` whatever it is.
    `reply.manual()` and `reply.hang()` leave the call waiting. `when=` is called with the arguments.
    """

    __name__: str
    calls: list[StubCall]
    """The calls so far, in order of arrival."""
    active: int
    """How many calls are in progress."""
    max_active: int
    """The most that ever were at once."""
    shield: bool
    """Whether a call outlasts its caller's cancellation. It is read at each call."""

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T: ...

    def push(self, *replies: Any, when: When | None = None, optional: bool = False) -> None:
        """Queue answers for one use each."""

    def always(self, reply: Any, *, when: When | None = None) -> None:
        """Set the answer for calls that the queue has nothing for."""

    def gate(self, when: When | None = None) -> Gate[StubCall]:
        """Hold each new call before it runs."""

    async def wait(self, count: int = 1, *, within: float | None = None) -> StubCall:
        """Wait for call number `count`."""

    async def next_call(self, *, within: float | None = None) -> StubCall:
        """Wait for the next call that waits for the test's answer."""


class _Stubbed(Endpoint[StubCall]):
    def __init__(
        self,
        world: World,
        function: Callable[..., Any] | None,
        name: str,
        signature: inspect.Signature | None,
    ) -> None:
        super().__init__(world, f"{world.unique(name)} call")
        self.function = function
        self.signature = signature

    def _accept(self, reply: Any) -> Any:
        if inspect.iscoroutine(reply):
            check_function("a stub's answer", reply)
        if not isinstance(reply, Reply):
            return reply
        if reply in (Reply(Manual()), Reply(Silent(), (Mark(Hang()),))):
            return _BY_HAND
        raise TypeError(f"a stub returns plain values, so it cannot play the model reply {reply}")

    def _describe(self, item: Any) -> str:
        return "a wait for the test" if item is _BY_HAND else brief(item)

    async def serve(self, side: Side, stub: Stub, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        await side.checkpoint()
        try:
            call = StubCall(self, args, kwargs)
        except TypeError as error:
            text = f"{stub.__name__} refused a call with {_show_arguments(args, kwargs)}: {error}"
            self._world.timeline._add(None, "error", text)
            raise TypeError(f"{stub.__name__}(): {error}") from None
        call._shielded = stub.shield
        stub.calls.append(call)
        stub.active += 1
        stub.max_active = max(stub.max_active, stub.active)
        try:
            call.result = await self._answer(side, call, args, kwargs)
        except Exception as error:
            call._finish("failed", error)
            raise
        else:
            call._finish("completed")
            return call.result
        finally:
            call._finish("abandoned")
            stub.active -= 1

    async def _answer(self, side: Side, call: StubCall, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            script = self._take(call, args, kwargs)
            hold = self._hold_at_gate(call, args, kwargs) if self._gates else None
            if script is UNSCRIPTED and self.function is None:
                script = _BY_HAND
            if script is _BY_HAND:
                call._answered = trio.Event()
                self._await_test(call)
        finally:
            if self._room:
                notify(self._room)
        if hold is not None:
            await side.run(hold._passed.wait)
        if script is UNSCRIPTED and self.function is not None:
            return await self._call(call, self.function, args, kwargs)
        if script is _BY_HAND:
            await side.run(call._answered.wait)
            script = call._answer
        if isinstance(script, outcome.Value):
            return script.value
        script = script.error if isinstance(script, outcome.Error) else script
        if isinstance(script, BaseException) or (
            isinstance(script, type) and issubclass(script, BaseException)
        ):
            raise as_error(script).with_traceback(None)
        if not callable(script):
            return script
        return await self._call(call, script, args, kwargs)

    async def _call(self, call: StubCall, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
        except HarnessError:
            raise
        except FAILED_CHECKS as error:  # any other exception is how a function fails its call
            raise self._script_error(call, "the stub's function", error) from error


def _signature(like: Any, is_spec: bool) -> inspect.Signature:
    """How to call a function; or for a spec, a class's method or an instance of a callable Protocol."""
    check_function("spec", like)
    signature = inspect.signature(
        like.__call__ if isinstance(like, type) and "__call__" in dir(like) else like
    )
    parameters = list(signature.parameters.values())
    is_method = is_spec and bool(parameters) and parameters[0].name == "self"
    return signature.replace(parameters=parameters[1:]) if is_method else signature


def make_stub(
    world: World, function: Callable[..., Awaitable[Any]] | None, name: str | None, shield: bool, spec: object
) -> Stub:
    if function is not None:
        check_function("what a stub wraps", function)
    like: Any = function if spec is None else spec
    name = name or getattr(like, "__name__", "stub")
    endpoint = _Stubbed(
        world, function, str(name), None if like is None else _signature(like, spec is not None)
    )

    # Frameworks take a callable object for a sync tool, so this must be a real function.
    async def call(*args: Any, **kwargs: Any) -> Any:
        world.check_open()
        side = world.side()
        if stub.shield:
            return await side.shielded(lambda: endpoint.serve(side, stub, args, kwargs))
        return await endpoint.serve(side, stub, args, kwargs)

    call.__qualname__ = str(name)
    if like is not None:
        functools.update_wrapper(call, like, updated=())
        vars(call)["__signature__"] = endpoint.signature
    call.__name__ = str(name)
    verbs = {verb: getattr(endpoint, verb) for verb in ("push", "always", "gate", "wait", "next_call")}
    vars(call).update(verbs, calls=[], active=0, max_active=0, shield=shield)
    stub = cast(Stub, call)
    return stub
