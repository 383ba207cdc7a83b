"""What a lane shows when it is opened: a request's messages and reply, or a stub call's values."""

from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from .. import events as ev
from .._core.call import Call
from .._core.stub import StubCall
from .._data.parts import MediaPart, Part, ToolCallPart, ToolResultPart
from .._data.request import Message
from .._data.response import Response
from .._data.values import Repr, plural
from .data import Block

MOST_MESSAGES = 40
MOST_TEXT = 4_000
MOST_TEXT_IN_ALL = 200_000

_repr = Repr()
_repr.maxstring = _repr.maxother = MOST_TEXT
_repr.maxdict = _repr.maxlist = _repr.maxtuple = _repr.maxset = 30
_repr.maxlevel = 4

_NO_ROOM = ("left out", f"This test's messages fill the {MOST_TEXT_IN_ALL:,} characters kept for them.")


def printable(text: str, most: int) -> str:
    """Text that UTF-8 can carry. If it is too long, it keeps its start and its end."""
    if len(text) > most:
        half = most // 2
        text = f"{text[:half]} [... {plural(len(text) - most, 'character')} left out ...] {text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


class Details:
    """The blocks of one picture, each kept once."""

    def __init__(self, hide_keys: Callable[[str], str]) -> None:
        self.blocks: list[Block] = []
        self._hide_keys = hide_keys
        self._places: dict[Block, int] = {}
        self._room = MOST_TEXT_IN_ALL

    def add(self, subject: object) -> list[int]:
        """The places of a subject's blocks."""
        if not isinstance(subject, Call | StubCall):
            return []
        if self._room <= 0:
            return [self._place(*_NO_ROOM)]
        blocks = _request(subject) if isinstance(subject, Call) else _stub_call(subject)
        return [self._place(heading, text) for heading, text in blocks]

    def _place(self, heading: str, text: str) -> int:
        block = Block(heading, printable(text, MOST_TEXT))
        if block not in self._places:
            self._places[block] = len(self.blocks)
            self.blocks.append(Block(heading, self._hide_keys(block.text)))
            self._room -= len(block.text)
        return self._places[block]


def _request(call: Call) -> Iterator[tuple[str, str]]:
    request = call.request
    if call.http is not None:
        # Headers, the query and the user name stay out: any of them may hold a key.
        url = urlsplit(call.http.url)
        yield "sent to", f"{call.http.method} {url.netloc.rpartition('@')[2]}{url.path}"
    settings = {"model": request.model, "stream": request.stream, "tools": [t.name for t in request.tools]}
    shown = {name: value for name, value in settings.items() if value} | dict(request.options)
    if shown:
        yield "settings", ", ".join(f"{name}={_repr.repr(value)}" for name, value in shown.items())
    if request.system:
        yield "system", request.system
    messages = request.messages
    if len(messages) > MOST_MESSAGES:
        yield messages[0].role, _content(messages[0])
        yield "left out", plural(len(messages) - MOST_MESSAGES, "message")
        messages = messages[1 - MOST_MESSAGES :]
    for message in messages:
        yield message.role, _content(message)
    yield "reply", _reply(call.delivered) or "(nothing was delivered)"
    yield from _error(call)


def _stub_call(call: StubCall) -> Iterator[tuple[str, str]]:
    named = [f"{name}={_repr.repr(value)}" for name, value in call.kwargs.items()]
    yield "arguments", "\n".join([*map(_repr.repr, call.args), *named]) or "(none)"
    if call.state == "completed":
        yield "result", _repr.repr(call.result)
    yield from _error(call)


def _error(call: Call | StubCall) -> Iterator[tuple[str, str]]:
    if call.error is not None:
        yield "error", f"{type(call.error).__name__}: {call.error}"


def _reply(events: list[ev.Event]) -> str:
    unfinished: dict[str, list[str]] = {}
    raw = []
    for event in events:
        if isinstance(event, ev.ToolInputStart):
            unfinished[event.id] = [f"[unfinished call {event.id}] {event.name} "]
        elif isinstance(event, ev.ToolInputDelta) and event.id in unfinished:
            unfinished[event.id].append(event.text)
        elif isinstance(event, ev.ToolCall | ev.ToolInputError):
            unfinished.pop(event.id, None)
        elif isinstance(event, ev.RawChunk):
            raw.append(event.data)
    lines = [
        _content(Response(events).message),
        *map("".join, unfinished.values()),
        *(f"[error event] {event.message}" for event in events if isinstance(event, ev.ProviderError)),
        b"".join(raw).decode(errors="backslashreplace"),
    ]
    return "\n".join(filter(None, lines))


def _content(message: Message) -> str:
    return "\n".join(map(_part, message.content))


def _part(part: Part) -> str:
    if isinstance(part, ToolCallPart):
        return f"[call {part.id}] {part.name} {_repr.repr(part.input)}"
    if isinstance(part, ToolResultPart):
        return f"[{'error' if part.is_error else 'result'} for {part.id}] {part.text}"
    if isinstance(part, MediaPart):  # its data may be a signed URL
        return f"[{part.media_type}] {part.filename or ''}"
    text = getattr(part, "text", None) or ""
    return text if part.kind == "text" else f"[{part.kind}] {text}"
