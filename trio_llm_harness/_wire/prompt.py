"""A decoded request, together with the entries that it came from."""

from collections.abc import Sequence

from .._data.common import Value
from .._data.request import Request, ToolChoice
from .history import Entry, conversation
from .memory import Memory
from .reading import Json, get


class Prompt(Value, frozen=True):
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
    messages, system = conversation((*earlier, *history), memory)
    model, stream = get(options, "model", str) or model, get(options, "stream", bool)
    options.pop("model", None)
    options.pop("stream", None)
    offered = [tool for entry in tools for tool in entry.tools] if tools else ()
    metadata = get(options, "metadata", dict) or None
    request = Request(messages, model, system, offered, choice, stream, options, schema, None, metadata)
    return Prompt(request, history, tools, earlier)
