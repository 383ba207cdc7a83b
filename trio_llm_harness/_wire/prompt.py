"""From the entries of a body to its `Request`."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from .._data.common import Value
from .._data.parts import ToolResultPart
from .._data.request import Message, Request, ToolChoice
from .history import Entry
from .memory import Memory
from .reading import Json, get


class Prompt(Value, frozen=True):
    """A decoded request, together with the entries that it came from."""

    request: Request
    history: Sequence[Entry]
    """The request's own list of messages, so that an index here is the index on the wire."""
    tools: Sequence[Entry]
    earlier: Sequence[Entry]
    """What comes before the history: system text that is given apart, and what the server holds."""

    @property
    def tokens(self) -> int:
        return sum([entry.tokens for entry in (*self.earlier, *self.history, *self.tools)])


def prompt_of(
    memory: Memory,
    history: Sequence[Entry],
    tools: Sequence[Entry],
    options: Json,
    *,
    earlier: Sequence[Entry] = (),
    model: str = "",
    choice: ToolChoice | None = None,
    schema: Json | None = None,
) -> Prompt:
    """`model` and `stream` are taken out of `options`. The `model` given here is the one in the URL."""
    messages, system = _conversation((*earlier, *history), memory)
    model, stream = get(options, "model", str) or model, get(options, "stream", bool)
    options.pop("model", None)
    options.pop("stream", None)
    offered = [tool for entry in tools for tool in entry.tools] if tools else ()
    metadata = get(options, "metadata", dict) or None
    request = Request(messages, model, system, offered, choice, stream, options, schema, None, metadata)
    return Prompt(request, history, tools, earlier)


def _conversation(entries: Iterable[Entry], memory: Memory) -> tuple[list[Message], str]:
    """The messages and the system text. Results get the names of their calls, and fragments are joined."""
    messages: list[Message] = []
    system: list[str] = []
    names: dict[str, str] = {}
    fragments: list[Entry] = []
    for entry in entries:
        for call in entry.calls:
            names[call.id] = call.name
        if entry.join:
            fragments.append(entry)
            continue
        if fragments:
            messages += _joined(fragments, memory)
            fragments = []
        if entry.results:
            messages += _named(entry, tuple([names.get(id, "") for id in entry.results]))
        elif entry.system:
            system.append(entry.system)
        else:
            messages += entry.messages
    if fragments:
        messages += _joined(fragments, memory)
    return messages, "\n\n".join(system)


def _named(entry: Entry, names: tuple[str, ...]) -> tuple[Message, ...]:
    if entry.named is None:
        entry.named = {}
    if (messages := entry.named.get(names)) is None:
        by_id = dict(zip(entry.results, names, strict=True))
        messages = entry.named[names] = tuple(
            Message("tool", replace(part, name=by_id[part.id]))
            if message.role == "tool" and type(part := message.content[0]) is ToolResultPart and not part.name
            else message
            for message in entry.messages
        )
    return messages


def _joined(fragments: list[Entry], memory: Memory) -> tuple[Message, ...]:
    known: dict[tuple[Entry, ...], tuple[Message, ...]] = memory.decoded[_joined]
    if (messages := known.get(key := tuple(fragments))) is None:
        parts = [part for entry in fragments for message in entry.messages for part in message.content]
        join = fragments[0].join or list
        messages = known[key] = (Message("assistant", join(parts)),)
    return messages
