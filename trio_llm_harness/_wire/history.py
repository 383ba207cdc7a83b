"""A request's history and tools, decoded once however often they are sent."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec

from .._data.parts import Part, TextPart, ToolCallPart, ToolResultPart
from .._data.request import Message, Role, Tool
from .._data.tokens import MESSAGE_TOKENS, count_tokens, part_tokens, tool_tokens
from .memory import Memory
from .reading import Body, Json, Unreadable, check, loads

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Entry(msgspec.Struct, eq=False, gc=False):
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


def plain_entry(data: Json, facts: object = None) -> Entry | None:
    """A short cut for the commonest message: only a role and some text, in which no rule finds a fault."""
    role, text = data.get("role"), data.get("content")
    if len(data) == 2 and type(text) is str and text[-1:].strip() and role in ("user", "assistant"):
        tokens = MESSAGE_TOKENS + count_tokens(text)
        return Entry(role, (Message(role, text),), "", (), (), (), (), facts, None, tokens)
    return None


def system_entry(wire_role: str, parts: list[Part], faults: Sequence[tuple[str, str]] = ()) -> Entry:
    text = "\n\n".join([part.text for part in parts if type(part) is TextPart])
    return Entry(wire_role, system=text, faults=faults, tokens=MESSAGE_TOKENS + count_tokens(text))


def tools_entry(tools: Sequence[Tool], faults: Sequence[tuple[str, str]] = ()) -> Entry:
    tokens = sum(map(tool_tokens, tools))
    return Entry(tools=tuple(tools), faults=faults, tokens=tokens)


def read_list(field: str, raw: msgspec.Raw | None, read: Reader, memory: Memory) -> Sequence[Entry]:
    """The entries of a list. Bytes that were seen before give the same object again."""
    if raw is None:
        return ()
    whole = rest = bytes(raw)
    entries: list[Entry] = []
    # Most lists are the one that came last, or that one and a few more items.
    last, held = memory.latest.get(read, (b"", ()))
    if whole == last:
        return held
    if held and whole.startswith(b",", len(last) - 1) and whole.startswith(last[:-1]):
        entries, rest = [*held], b"[" + whole[len(last) :]
    try:
        items = _split(rest)
    except msgspec.ValidationError:
        raise Unreadable(f"{field!r} must be an array") from None
    known = memory.decoded[read]
    try:
        for item in map(bytes, items):
            entries.append(known.get(item) or _read_new(item, read, known))
    except Unreadable as error:
        raise Unreadable(f"in {field}[{len(entries)}], {error}") from None
    memory.latest[read] = whole, entries
    return entries


def read_one(where: str, raw: bytes, read: Reader, memory: Memory) -> Entry:
    known: dict[bytes, Entry] = memory.decoded[read]
    try:
        return known.get(raw) or _read_new(raw, read, known)
    except Unreadable as error:
        raise Unreadable(f"in {where}, {error}") from None


def read_content_as(role: bytes, field: str, body: Body, read: Reader, memory: Memory) -> list[Entry]:
    """Take a field that holds bare content out of a body, as a message from `role`."""
    if field not in body:
        return []
    return [read_one(field, b'{"role":"%b","content":%b}' % (role, body.pop(field)), read, memory)]


def _read_new(raw: bytes, read: Reader, known: dict[bytes, Entry]) -> Entry:
    data = loads(raw)
    entry = known[raw] = read(data if type(data) is dict else check("it", data, dict))
    entry.raw = raw
    return entry
