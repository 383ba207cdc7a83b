"""One request to the fake model, and what became of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._data.failures import Misuse
from .._data.http import HttpRequest
from .._data.reply import ReplyLike, as_error, as_events, as_reply
from .._data.request import Request, describe_request
from .._data.response import Response, describe_events
from ..events import Event, Finish, ProviderError
from . import archive
from .endpoint import BaseCall, State
from .feed import Feed
from .player import Player
from .sides import Side

if TYPE_CHECKING:
    from .llm import FakeLLM

__tracebackhide__ = True


class Call(BaseCall):
    """One request to the fake model.

    The test answers one from `llm.next_call()` with `respond`, or with `send` and then `end` or `fail`.
    Answering twice, or after the caller has left, raises `Misuse`.
    """

    __slots__ = ("_body", "_delivered", "_history", "_http", "_llm", "_original", "_player", "_request")

    def __init__(self, llm: FakeLLM, request: Request, http: HttpRequest | None) -> None:
        self._llm = llm
        self._request = self._original = request
        self._http = http
        self._history: archive.MessageBlocks = ()
        self._body: tuple[bytes, ...] = ()
        self._delivered: list[Event] = []
        self._player: Player | None = None
        BaseCall.__init__(self, llm)

    @property
    def request(self) -> Request:
        """What was asked, after `transform_request`."""
        return archive.unpack_request(self._request, self._history) if self._history else self._request

    @property
    def http(self) -> HttpRequest | None:
        """The raw body and headers, under an SDK."""
        return archive.unpack_http(self._http, self._body) if self._http and self._body else self._http

    @property
    def state(self) -> State:
        """`"streaming"` from the first event that the caller takes; `"abandoned"` if it leaves early."""
        return self._end or ("streaming" if self._delivered else "pending")

    @property
    def delivered(self) -> list[Event]:
        """The events that the caller has taken."""
        return self._delivered.copy()

    def respond(self, reply: ReplyLike) -> None:
        """Answer with a whole reply."""
        answer = as_reply(reply)
        feed = self._feed()
        if feed.begun:
            raise Misuse(f"{self.label} is being answered with send(): finish it with end() or fail()")
        assert self._player is not None
        answer = feed.dress(answer)
        self._awaiting = False
        self._player.load(answer)

    def send(self, *events: Event) -> None:
        """Add exactly these events to the stream, and keep it open."""
        checked, feed = as_events(events), self._feed()
        for event in checked:
            feed.send(event)

    def end(self) -> None:
        """End the stream after what was sent. It adds no `Finish`."""
        self._feed().end()
        self._awaiting = False

    def fail(self, error: BaseException) -> None:
        """Fail the stream after what was sent."""
        checked = as_error(error)
        self._feed().fail(checked)
        self._awaiting = False

    def _feed(self) -> Feed:
        self._check_awaiting()
        assert self._player is not None
        return self._player.open_feed()

    def _close(self) -> Feed | None:
        """The caller is done, at the end or before it. Returns the feed if its task has yet to stop."""
        player, self._player = self._player, None
        if player is None:
            return None
        if self._end is None:
            whole = player.spent or player.ended
            if not whole and self._delivered:
                whole = isinstance(self._delivered[-1], Finish | ProviderError)
            self._finish("completed" if whole else "abandoned")
        if len(self._request.messages) > archive.MESSAGES_PER_BLOCK:
            self._request, self._history = self._llm._archive.pack_request(self._request)
        if self._http is not None and len(self._http.body) > archive.BYTES_PER_BLOCK:
            self._http, self._body = self._llm._archive.pack_http(self._http)
        self._original = self._request  # only the script needed it, and the script is over
        return player.stop()

    def _close_stream(self, side: Side) -> Feed | None:
        """`_close`, for a stream that the caller had to close by itself."""
        world = self._llm._world
        if self in world.open_streams:
            site = world.open_streams.pop(self)
            if self._end is None and (world.closed or side.in_garbage_collection()):
                world.collected_streams[self] = site
        return self._close()

    def _status(self) -> str:
        scripted = self._player.status() if self._player else None
        return scripted or super()._status()

    def _how_to_answer(self) -> str:
        return "respond(), or send() and then end()"

    def _narrate(self, kind: str) -> str:
        if kind == "arrived":
            return describe_request(self.request)
        content = describe_events(self._delivered)
        if kind == "abandoned" and self in self._llm._world.collected_streams:
            return f"left open by its caller after {content}"
        if kind == "abandoned":
            return f"abandoned by its caller after {content}"
        if kind == "failed":
            return super()._narrate(kind) + (f" (after {content})" if self._delivered else "")
        reason = Response(self._delivered).finish_reason
        ending = "" if reason in ("stop", "tool_calls") else f" ({reason or 'no finish'})"
        return f"answered with {content}{ending}"
