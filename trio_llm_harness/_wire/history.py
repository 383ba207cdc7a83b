"""A request's history and tools, decoded once however often they are sent."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from .._data.parts import Part, TextPart, ToolCallPart, ToolResultPart
from .._data.request import Message, Role, Tool
from .._data.tokens import MESSAGE_TOKENS, count_tokens, part_tokens, tool_tokens
from .memory import Memory
from .reading import Json, Unreadable, check, loads

_split = msgspec.json.Decoder(list[msgspec.Raw] | None).decode


class Entry(msgspec.Struct, eq=False):
    """One item of a list on the wire: what it says, and what the rules need to know of it."""

    role: str = ""
    """The role or type that it has on the wire."""
    messages: tuple[Message, ...] = ()
    system: str = ""
    tools: tuple[Tool, ...] = ()
    calls: tuple[ToolCallPart, ...] = ()
    """Its calls that the caller has to answer."""
    results: tuple[str, ...] = ()
    """The ids of the calls that it answers."""
    faults: Sequence[tuple[str, str]] = ()
    """The rules that it breaks wherever it stands, each with a detail for the provider's message."""
    facts: Any = None
    """Whatever else the rules of its format need."""
    join: Callable[[list[Part]], list[Part]] | None = None
    """Set on a fragment, which forms one assistant message with those next to it. It tidies their parts."""
    tokens: int = 0
    raw: bytes = b""
    named: dict[tuple[str, ...], tuple[Message, ...]] | None = None
    """Its messages, for each set of names that its results have been given."""


Reader: TypeAlias = Callable[[Json], Entry]


def entry_of(wire_role: str, role: Role, parts: list[Part], faults: Sequence[tuple[str, str]] = ()) -> Entry:
    """The entry for a message. As on every wire, each tool result becomes a message of its own."""
    if role == "system":
        return system_entry(wire_role, parts, faults)
    messages: list[Message] = []
    run: list[Part] = []
    calls, results, tokens = [], [], MESSAGE_TOKENS
    for part in parts:
        tokens += part_tokens(part)
        if type(part) is ToolResultPart and not part.provider_executed:
            results.append(part.id)
            if run:
                messages.append(Message(role, run))
                run = []
            messages.append(Message("tool", (part,)))
            continue
        if type(part) is ToolCallPart and not part.provider_executed:
            calls.append(part)
        run.append(part)
    if run or not messages:
        messages.append(Message(role, run))
    return Entry(wire_role, tuple(messages), "", (), tuple(calls), tuple(results), faults, tokens=tokens)


def system_entry(wire_role: str, parts: list[Part], faults: Sequence[tuple[str, str]] = ()) -> Entry:
    text = "\n\n".join([part.text for part in parts if type(part) is TextPart])
    return Entry(wire_role, system=text, faults=faults, tokens=MESSAGE_TOKENS + count_tokens(text))


def tools_entry(tools: Sequence[Tool], faults: Sequence[tuple[str, str]] = ()) -> Entry:
    tokens = sum(map(tool_tokens, tools))
    return Entry(tools=tuple(tools), faults=faults, tokens=tokens)


def read_list(field: str, raw: msgspec.Raw | None, read: Reader, memory: Memory) -> list[Entry]:
    """The entries of a list. Bytes that were seen before give the same object again."""
    if raw is None:
        return []
    try:
        items = _split(raw) or ()
    except msgspec.ValidationError:
        raise Unreadable(f"{field!r} must be an array") from None
    known = memory.decoded[read]
    return [
        known.get(item) or read_one(f"{field}[{index}]", item, read, memory)
        for index, item in enumerate(map(bytes, items))
    ]


def read_one(where: str, raw: bytes, read: Reader, memory: Memory) -> Entry:
    known: dict[bytes, Entry] = memory.decoded[read]
    if (entry := known.get(raw)) is None:
        try:
            entry = known[raw] = read(check("it", loads(raw), dict))
        except Unreadable as error:
            raise Unreadable(f"in {where}, {error}") from None
        entry.raw = raw
    return entry


def conversation(entries: Iterable[Entry], memory: Memory) -> tuple[list[Message], str]:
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
