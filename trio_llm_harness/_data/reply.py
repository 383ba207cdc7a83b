"""A scripted reply, and its modifiers."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from .. import events as ev
from ..errors import TransportError
from .common import Value
from .marks import (
    Action,
    Ending,
    Eof,
    Fail,
    Hang,
    Hold,
    Holds,
    Mark,
    Noise,
    Sleep,
    arrange,
    check_after,
    content_end,
    joined_marks,
)
from .request import Request
from .reshape import as_turn, interleaved, joined, truncated
from .response import describe_events
from .sources import Http, Known, Listed, Manual, Recorded, Silent, Source, Streamed, TextBlock, Turn
from .values import check_count, check_function, check_seconds, wrong_type

__tracebackhide__ = True

_MOST_PINGS = 100_000


class Reply(Value, frozen=True):
    """One answer of the model, made by the builders in `reply`. It is immutable and reusable.

    In every modifier, `after=N` is the place right after the Nth delta (text, reasoning or tool input).
    0 is after the headers and the step start. `None` is after all the content and before the finish;
    on `reply.events` and `reply.stream` it is after the last event.

    The modifiers from `split_bytes` on are quirks of the wire. Where a request cannot show one (it came
    through `llm.client`, does not stream, or is in a format with no such thing) it is a `ScriptError`.
    """

    source: Source
    marks: tuple[Mark, ...] = ()
    first: float = 0
    each: float = 0
    breaks: tuple[Ending, ...] = ()
    quirks: tuple[str, ...] = ()
    """The names of the modifiers that need a wire."""
    split: int = 0

    def then_fail(
        self, error: BaseException, after: int | None = None, *, inside_event: bool = False
    ) -> "Reply":
        """End in `error`.

        On the wire a `TransportError` is a reset connection, and any other `LLMError` is the
        provider's error event inside a 200. Without streaming it is a reset or the error's status.
        With `inside_event`, half of the next event's bytes go out before a reset.
        """
        error = as_error(error)
        if inside_event and not isinstance(error, TransportError):
            raise ValueError(f"only a TransportError can come inside an event, not {error!r}")
        return self._torn(inside_event, after)._end("then_fail", Fail(error), after)

    def then_eof(self, after: int | None = None, *, inside_event: bool = False) -> "Reply":
        """End cleanly, with no finish. Without streaming, the body is cut short.

        With `inside_event`, half of the next event's bytes go out first.
        """
        return self._torn(inside_event, after)._end("then_eof", Eof(), after)

    def then_hang(self, after: int | None = None, keepalive: float | None = None) -> "Reply":
        """Go quiet for good, or send only a ping every `keepalive` seconds."""
        _check_keepalive(keepalive)
        return self._end("then_hang", Hang(keepalive), after)

    def pause(
        self, gate_or_seconds: Holds | float, after: int | None = None, keepalive: float | None = None
    ) -> "Reply":
        """Hold the stream until a gate lets it through, or for some virtual seconds.

        With `keepalive`, a pause of some seconds has a `ping` at that interval.
        """
        if keepalive is not None:
            _check_keepalive(keepalive)
            return self._pinging(check_seconds("a pause with keepalive", gate_or_seconds), after, keepalive)
        if isinstance(gate_or_seconds, int | float):
            return self._mark(Sleep(check_seconds("a pause", gate_or_seconds)), after)
        if isinstance(gate_or_seconds, Holds):
            return self._mark(Hold(gate_or_seconds), after)
        raise wrong_type("a pause", "seconds or a gate from harness.gate()", gate_or_seconds)

    def paced(self, first: float = 0, each: float = 0) -> "Reply":
        """Take `first` virtual seconds to begin, and `each` between one delta and the next."""
        return replace(self, first=check_seconds("first", first), each=check_seconds("each", each))

    def break_anywhere(self, *errors: BaseException) -> "Reply":
        """Under `explore`: play whole, then cut after each delta and each finished block.

        Each cut is tried with each of `errors`: by default, with a reset and with a clean end.
        Only the reply's first play in a run breaks.
        """
        if not isinstance(self.source, Turn | Listed):
            raise ValueError(f"break_anywhere needs content that is known in advance, not {self}")
        endings = tuple(Fail(as_error(error)) for error in errors)
        return replace(self, breaks=endings or (Fail(TransportError()), Eof()))

    def out_of_tokens(self, after: int | None = None) -> "Reply":
        """Reach the token limit after that delta, or else halfway through the last block.

        The stream is well formed and finishes with `"length"`, even in the middle of a tool's JSON.
        """
        return replace(self, source=truncated(self._turn("out_of_tokens"), after))

    def interleave_tools(self) -> "Reply":
        """Open all the tool calls, then send their fragments in turn. A call in one piece is halved."""
        return replace(self, source=interleaved(self._turn("interleave_tools")))

    def split_bytes(self, size: int = 1) -> "Reply":
        """Deliver the body in reads of `size` bytes, whatever they cut: an event, a line or a character."""
        return replace(self._quirk("split_bytes"), split=check_count("size", size, least=1))

    def reuse_tool_index(self) -> "Reply":
        """Give every tool call the index 0, so that only its id tells it apart. Chat Completions only."""
        return self._quirk("reuse_tool_index")

    def omit_call_ids(self) -> "Reply":
        """Send tool calls with an empty id on Chat Completions, and with none on Gemini."""
        return self._quirk("omit_call_ids")

    def omit_usage(self) -> "Reply":
        """Report no usage, even if the request asks for it. Anthropic's format always has it."""
        return self._quirk("omit_usage")

    def early_usage(self) -> "Reply":
        """Report usage before the last chunk, which has none. Chat Completions and Gemini only."""
        return self._quirk("early_usage")

    def empty_choices(self, after: int | None = 0) -> "Reply":
        """Send a chunk with no choices (on Gemini, no candidates). At 0 it is the first, as on Azure."""
        reply = self._noise(Noise("empty_choices"), after)
        return (
            replace(reply, marks=(*self.marks, Mark(Noise("empty_choices"), 0, 0))) if after == 0 else reply
        )

    def ping(self, after: int | None = 0) -> "Reply":
        """Send the format's keep-alive."""
        return self._noise(Noise("ping"), after)

    def comment(self, text: str = "PROCESSING", after: int | None = 0) -> "Reply":
        """Send a server-sent-events comment, as gateways do. Gemini's format has none."""
        if not isinstance(text, str):
            raise wrong_type("a comment", "a str", text)
        return self._noise(Noise("comment", text), after)

    def corrupt_event(self, after: int | None = 0) -> "Reply":
        """Cut the JSON of the next event in half. Its framing is sound, and the stream goes on."""
        return self._noise(Noise("corrupt_event"), after)

    def __add__(self, other: "Reply | str") -> "Reply":
        """Join two turns into one, as separate blocks. Where both set an option, the later wins."""
        other = as_reply(other)
        left, right = as_turn(self.source), as_turn(other.source)
        if not isinstance(left, Turn) or not isinstance(right, Turn):
            raise TypeError(
                f"only text, reasoning, json, tool calls and stop can be joined with +, not {self} and "
                f"{other}. To fail after some output use .then_fail(error); for any order, reply.events()."
            )
        if self.ending is not None:
            raise ValueError(f"nothing can follow {self}: join first, as in (a + b).then_fail(...)")
        return replace(
            other,
            source=joined(left, right),
            marks=joined_marks(left, self.marks, other.marks),
            first=other.first or self.first,
            each=other.each or self.each,
            breaks=other.breaks or self.breaks,
            quirks=tuple(dict.fromkeys(self.quirks + other.quirks)),
            split=other.split or self.split,
        )

    def __radd__(self, other: str) -> "Reply":
        return as_reply(other) + self

    def __str__(self) -> str:
        source = self.source
        if isinstance(source, Streamed | Manual):
            return "a stream function" if isinstance(source, Streamed) else "a manual reply"
        shown = [f"HTTP {source.status}"] if isinstance(source, Http) else []
        if not isinstance(source, Silent):
            shown.append(describe_events(source.unroll(0)))
        match self.ending:
            case Fail(error):
                shown.append(repr(error))
            case Eof():
                shown.append("an early end")
            case Hang():
                shown.append("a hang")
        return ", then ".join(shown)

    @property
    def ending(self) -> Ending | None:
        """How the reply is cut short, if it is."""
        return next((mark.action for mark in self.marks if isinstance(mark.action, Ending)), None)

    def _end(self, modifier: str, ending: Ending, after: int | None) -> "Reply":
        reply = self
        if isinstance(self.source, Recorded):  # An ending that the test asks for replaces the recorded one.
            recorded = self.source.tape.error
            reply = replace(
                self, marks=tuple(m for m in self.marks if m.action != (recorded and Fail(recorded)))
            )
        if reply.ending is not None:
            raise ValueError(f"{modifier} cannot follow {self}: a reply has only one ending")
        return reply._mark(ending, after)

    def _turn(self, modifier: str) -> Turn:
        if not isinstance(turn := as_turn(self.source), Turn):
            raise ValueError(f"{modifier} needs a whole turn of text, reasoning or tool calls, not {self}")
        if self.marks:
            raise ValueError(f"{modifier} moves the deltas, so write it before any modifier with after=")
        return turn

    def _quirk(self, name: str) -> "Reply":
        if isinstance(self.source, Manual):
            raise ValueError(f"{name} cannot follow reply.manual(): put it on the reply that respond() gets")
        if isinstance(self.source, Silent | Http) and name != "split_bytes":
            raise ValueError(f"{name} needs a reply that is made of events, not {self}")
        quirks = tuple(dict.fromkeys((*self.quirks, name)))
        if "omit_usage" in quirks and "early_usage" in quirks:
            raise ValueError("a reply cannot have both omit_usage and early_usage")
        return replace(self, quirks=quirks)

    def _noise(self, noise: Noise, after: int | None) -> "Reply":
        return self._quirk(noise.kind)._mark(noise, after)

    def _torn(self, inside_event: bool, after: int | None) -> "Reply":
        if inside_event and isinstance(self.source, Streamed):
            raise ValueError(f"inside_event needs content that is known in advance, not {self}")
        return self._noise(Noise("inside_event"), after) if inside_event else self

    def _pinging(self, seconds: float, after: int | None, every: float) -> "Reply":
        if seconds / every > _MOST_PINGS:
            raise ValueError(f"a pause may have {_MOST_PINGS:,} pings at most: see then_hang(keepalive=...)")
        pings = max(0, math.ceil(seconds / every) - 1)
        beat = Mark(Sleep(every), after), Mark(Noise("ping"), after)
        reply = replace(self._quirk("ping"), marks=self.marks + beat * pings)
        return reply._mark(Sleep(seconds - pings * every), after)

    def _mark(self, action: Action, after: int | None) -> "Reply":
        check_after(self.source, after)
        cut = next((mark.after for mark in self.marks if isinstance(mark.action, Ending)), None)
        if cut is not None and (after is None or after > cut):
            raise ValueError(f"after={after} would never be reached: the reply ends at after={cut}")
        return replace(self, marks=(*self.marks, Mark(action, after)))


ReplyLike: TypeAlias = Reply | str | BaseException | type[BaseException] | Sequence[ev.Event]
ReplyFunction: TypeAlias = Callable[[Request], ReplyLike | Awaitable[ReplyLike]]


def _check_keepalive(keepalive: float | None) -> None:
    if keepalive is not None and check_seconds("keepalive", keepalive) == 0:
        raise ValueError("keepalive must be more than 0 seconds")


def steps_of(reply: Reply, source: Known, serial: int) -> list[list[ev.Event] | Action]:
    """One play of a reply that is known in advance: runs of events, and the actions between them."""
    events = source.unroll(serial)
    return arrange(events, content_end(source, events), reply.marks, reply.each)


def as_error(value: object) -> BaseException:
    if isinstance(value, type) and issubclass(value, BaseException):
        return value()
    if isinstance(value, BaseException):
        return value
    raise wrong_type("the error", "an exception such as errors.ServerError()", value)


def as_events(values: Sequence[object]) -> tuple[ev.Event, ...]:
    events = []
    for value in values:
        if not isinstance(value, ev.Event):
            raise wrong_type("each event", "an event such as events.TextDelta(id, text)", value)
        events.append(value)
    return tuple(events)


def as_reply(value: object) -> Reply:
    """A `str` stands for `reply.text`, an exception for `reply.fail`, a list for `reply.events`."""
    if isinstance(value, str):
        return Reply(Turn((TextBlock((value,)),)))
    if isinstance(value, Reply):
        return value
    if isinstance(value, list | tuple):
        if any(isinstance(item, str | Reply) for item in value):
            raise TypeError("a list stands for one reply's events. For several replies, use push(*replies).")
        return Reply(Listed(as_events(value)))
    if isinstance(value, BaseException) or (isinstance(value, type) and issubclass(value, BaseException)):
        return Reply(Silent(), (Mark(Fail(as_error(value))),))
    if hasattr(value, "cr_frame"):
        check_function("a reply function", value)
    error = wrong_type("a reply", "a Reply, a str, an exception or a list of events", value)
    if isinstance(value, dict):
        error.add_note("For a JSON answer, use reply.json(value).")
    raise error
