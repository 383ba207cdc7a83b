"""Plays a reply over time, for the fake client and for every wire format.

The reader pulls. It takes events from `ready`; when there are none it calls `step()`, and if that says
so it awaits `wait()`. Waiting takes nothing from the script, so a cancelled read loses nothing.
"""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING, Final

import trio

from .._data import marks
from .._data.failures import ScriptError
from .._data.reply import Reply, as_reply, steps_of
from .._data.sources import Manual, Silent, Streamed
from ..events import Event
from .feed import Feed
from .gate import Gate, Hold

if TYPE_CHECKING:
    from .call import Call

__tracebackhide__ = True


class _Open:
    """The step at which a response begins: under an SDK, its headers."""


OPEN: Final = _Open()

Step = list[Event] | marks.Action | Hold | _Open


class Player:
    __slots__ = (
        "_waiting",
        "_wake_at",
        "call",
        "ended",
        "feed",
        "noise",
        "opened",
        "pinged",
        "ready",
        "reply",
        "serial",
        "steps",
    )

    def __init__(self, call: Call, serial: int) -> None:
        self.call = call
        self.serial = serial
        self.ready: deque[Event] = deque()
        self.steps: deque[Step] = deque()
        self.feed: Feed | None = None
        self.reply: Reply | None = None
        self.noise: marks.Noise | None = None
        self.opened = self.ended = self.pinged = False
        self._wake_at: float | None = None
        self._waiting: trio.CancelScope | None = None

    def load(self, reply: Reply) -> None:
        """Add a reply to the script."""
        if reply.breaks:
            reply = self.call._endpoint._world.need_explorer("break_anywhere").cut(reply, self.call)
        if reply.quirks and self.call.http is None:
            reply = as_reply(self._needs_wire(reply))
        self.reply = reply
        source = reply.source
        if reply.first:
            self.steps.append(marks.Sleep(reply.first))
        if isinstance(source, (Streamed, Manual)):
            self.open_feed().follow(reply)
        elif reply.marks or reply.each or self.steps or self.feed:
            if type(source) is not Silent:
                self.steps.append(OPEN)
            self.steps += steps_of(reply, source, self.serial)
            if self.feed:
                self.feed.finish()
        else:
            self.opened = True
            self.ready += source.unroll(self.serial)

    def _needs_wire(self, reply: Reply) -> ScriptError:
        error = ScriptError(
            f"{self.call.label} came through llm.client, which has no wire, but its reply has the wire "
            f"quirk {', '.join(reply.quirks)}. Use a client from sdk, or leave it out."
        )
        return self.call._endpoint._world.ledger.record(error)

    def open_feed(self) -> Feed:
        """The way in for steps that are not known yet."""
        self.feed = self.feed or Feed(self, OPEN)
        return self.feed

    @property
    def spent(self) -> bool:
        """Whether nothing is left but the end."""
        return not (self.ready or self.steps or (self.feed and self.feed.active))

    def step(self) -> bool:
        """Take one step, or raise the scripted error. True means that `wait()` must come first."""
        if not self.steps:
            self.ended = self.feed is None or not self.feed.active
            return not self.ended
        match step := self.steps[0]:
            case list():
                self.ready += step
            case _Open():
                self.opened = True
            case marks.Fail(error):
                self.call._finish("failed", error)
                raise error.with_traceback(None) if self.feed is None else error
            case marks.Eof():
                self.ended = True
                return False
            case marks.Noise():
                self.noise = step
            case marks.Hold(Gate() as gate):
                if (hold := gate._admit(self.call)) is not None:
                    self.steps[0] = self.call._hold = hold
                    return True
            case _:
                return True
        self.steps.popleft()
        return False

    async def wait(self, deadline: float = math.inf) -> bool:
        """Wait out the step in the way, or until a ping is due. False means that `deadline` came first."""
        if self._waiting is not None:
            raise trio.BusyResourceError(f"another task is already reading the stream of {self.call.label}")
        try:
            with trio.CancelScope(deadline=deadline) as self._waiting:
                if self.call._end is None:
                    await self._wait()
            return not self._waiting.cancelled_caught or self.call._end is not None
        finally:
            self._waiting = None

    def stop(self) -> Feed | None:
        """Drop what is left, and wake a blocked reader. Returns the feed if its task has yet to end."""
        self.ready.clear()
        if self._waiting is not None:
            self._waiting.cancel()
        if self.feed is None or not self.feed.busy:
            return None
        self.feed.stop()
        return self.feed

    async def _wait(self) -> None:
        if not self.steps:
            if self.feed is not None:
                await self.feed.wait()
            return
        match self.steps[0]:
            case Hold() as hold:
                await hold._passed.wait()
            case marks.Hold(gate):
                await gate.hold()
            case marks.Sleep(seconds):
                await self._sleep(seconds, "paused", f"pauses for {seconds:g} s")
                self._tell(seconds, "resumed", "goes on")
            case marks.Hang(keepalive):
                text = "hangs" + (f", with a ping every {keepalive:g} s" if keepalive else "")
                await self._sleep(keepalive or math.inf, "hung", text)
                self._wake_at, self.pinged = trio.current_time() + (keepalive or 0), True
                return
            case _:  # the feed added a step between step() and this wait
                return
        self.steps.popleft()
        self._wake_at = None

    async def _sleep(self, seconds: float, kind: str, text: str) -> None:
        if self._wake_at is None:
            self._wake_at = trio.current_time() + seconds
            self._tell(seconds, kind, text)
        await trio.sleep_until(self._wake_at)

    def _tell(self, seconds: float, kind: str, text: str) -> None:
        """Put a wait in the timeline, unless it is the steady pace between deltas."""
        if self.reply is None or seconds != self.reply.each:
            self.call._endpoint._world.timeline._add(self.call, kind, text)

    def status(self) -> str | None:
        """Why the reader gets nothing, if the script is the reason."""
        if self.ready and self._waiting is None:
            return "has events that its caller is not reading"
        match self.steps[0] if self.steps else None:
            case marks.Hang(keepalive):
                pings = ". Its pings hold off a read timeout: the caller needs a deadline for the whole reply"
                return "hangs, as scripted" + (pings if keepalive and self.call.http else "")
            case marks.Sleep(seconds):
                return f"pauses for {seconds:g} s, as scripted"
        return None
