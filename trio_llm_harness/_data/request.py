"""A request to a model, the same whichever client or wire format it came by."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import field
from msgspec.structs import force_setattr

from .common import Value, Word
from .parts import Part, TextPart, ToolCallPart, ToolResultPart, text_of
from .values import ProviderMetadata, brief, check_choice, plural, snapshot, wrong_type

__tracebackhide__ = True

Role = Literal["system", "user", "assistant", "tool"]
ChoiceType = Literal["auto", "none", "required", "tool"]

_ROLES = get_args(Role)
_CHOICE_TYPES = get_args(ChoiceType)


class Message(Value, frozen=True):
    """One message. `content` may be given as a `str`, a part, or a list of either."""

    role: Role
    content: tuple[Part, ...] = ()
    id: str | None = None
    metadata: dict[str, Any] | None = None
    provider_metadata: ProviderMetadata | None = None
    native: Any = None

    if TYPE_CHECKING:

        def __init__(
            self,
            role: Role,
            content: str | Part | Sequence[str | Part] = (),
            id: str | None = None,
            metadata: dict[str, Any] | None = None,
            provider_metadata: ProviderMetadata | None = None,
            native: Any = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        if self.role not in _ROLES:
            check_choice("a message's role", self.role, _ROLES)
        content: Any = self.content
        if type(content) is str:
            force_setattr(self, "content", (TextPart(content),))
        else:
            force_setattr(self, "content", tuple(map(_as_part, _as_sequence(content))))

    @property
    def text(self) -> str:
        """Its text parts, joined."""
        return text_of(self.content)


class Tool(Value, frozen=True):
    """A tool that the request offers. One that the provider runs has `provider_executed`."""

    name: str
    description: str = ""
    input_schema: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
    namespace: str | None = None
    provider_executed: bool = False
    freeform: bool = False
    cache: Any = None
    metadata: dict[str, Any] | None = None
    native: Any = None

    def __post_init__(self) -> None:
        force_setattr(self, "input_schema", snapshot(self.input_schema))


class ToolChoice(Word, frozen=True):
    """Whether the model may call tools. It equals its `type`, so `choice == "none"` works."""

    type: ChoiceType
    name: str | None = None
    disable_parallel_tool_use: bool = False
    allowed: tuple[str, ...] = ()
    """If there are any, the names of the only tools that may be called."""

    def __post_init__(self) -> None:
        check_choice("a tool choice", self.type, _CHOICE_TYPES)


class Request(Value, frozen=True):
    """What the model was asked. It copies the lists and dicts that it is built from.

    A message may be given as a `str` (from the user) or a dict of `Message`'s fields, a tool as its
    name or a dict of `Tool`'s fields, and `tool_choice` as a word:

        Request(["hi"], system="Be brief.", tools=["search"], options={"max_tokens": 50})
    """

    messages: tuple[Message, ...] = ()
    model: str = ""
    system: str = ""
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice | None = None
    stream: bool = False
    options: Mapping[str, Any] = {}
    """Generation settings. `max_tokens`, `temperature`, `top_p`, `top_k`, `frequency_penalty`,
    `presence_penalty`, `seed` and `stop` have these names on every wire; the rest keep their own."""
    output_schema: dict[str, Any] | None = None
    """The JSON schema that the answer must fit, if structured output was asked for."""
    id: str | None = None
    metadata: dict[str, Any] | None = None
    native: Any = None
    """The caller's own request object, not copied."""

    if TYPE_CHECKING:

        def __init__(
            self,
            messages: str | Sequence[Message | str | Mapping[str, Any]] = (),
            model: str = "",
            system: str | Sequence[str | TextPart] | None = "",
            tools: Sequence[Tool | str | Mapping[str, Any]] = (),
            tool_choice: ToolChoice | ChoiceType | None = None,
            stream: bool = False,
            options: Mapping[str, Any] = ...,
            output_schema: dict[str, Any] | None = None,
            id: str | None = None,
            metadata: dict[str, Any] | None = None,
            native: Any = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        given: Any = self
        if type(given.messages) is str:
            force_setattr(self, "messages", (Message("user", given.messages),))
        else:
            messages = [m if type(m) is Message else _as_message(m) for m in _as_sequence(given.messages)]
            force_setattr(self, "messages", tuple(messages))
        if type(given.system) is not str:
            parts = Message("system", given.system).content
            force_setattr(self, "system", "\n\n".join(text_of((part,)) for part in parts))
        if given.tools != ():
            force_setattr(self, "tools", tuple(map(_as_tool, _as_sequence(given.tools))))
        if given.tool_choice is not None and type(given.tool_choice) is not ToolChoice:
            force_setattr(self, "tool_choice", ToolChoice(given.tool_choice))
        force_setattr(self, "options", snapshot(dict(given.options)) if given.options else {})

    @property
    def user_texts(self) -> list[str]:
        """The text of each user message that has any, oldest first."""
        return [
            message.text
            for message in self.messages
            if message.role == "user" and any(type(part) is TextPart for part in message.content)
        ]

    @property
    def tool_calls(self) -> list[ToolCallPart]:
        """Every tool call in the history, oldest first."""
        return [part for m in self.messages for part in m.content if type(part) is ToolCallPart]

    @property
    def tool_results(self) -> list[ToolResultPart]:
        """Every tool result in the history, oldest first."""
        return [part for m in self.messages for part in m.content if type(part) is ToolResultPart]


def describe_message(message: Message) -> str:
    """One line for a failure report, such as `assistant: 'Hi', call search (call_1_0)`."""
    return f"{message.role}: " + (", ".join(map(_describe_part, message.content[:6])) or "(empty)")


def describe_request(request: Request) -> str:
    """One line for a failure report: the last message, and how many came before it."""
    if not request.messages:
        return "no messages" if request.native is None else brief(request.native)
    last = describe_message(request.messages[-1])
    earlier = len(request.messages) - 1
    return f"{last} (after {plural(earlier, 'message')})" if earlier else last


def _describe_part(part: Part) -> str:
    if isinstance(part, TextPart):
        return brief(part.text)
    if isinstance(part, ToolCallPart):
        return f"call {part.name} ({part.id})"
    if isinstance(part, ToolResultPart):
        return f"{'error' if part.is_error else 'result'} for {part.id or part.name} {brief(part.text)}"
    return part.kind


def _as_sequence(value: Any) -> Sequence[Any]:
    if isinstance(value, (list, tuple)):
        return value
    return () if value is None else (value,)


def _as_part(value: object) -> Part:
    if isinstance(value, Part):
        return value
    if isinstance(value, str):
        return TextPart(value)
    raise wrong_type("a message's content", "a str or parts such as TextPart and ToolCallPart", value)


def _as_message(value: object) -> Message:
    if isinstance(value, Message):
        return value
    if isinstance(value, str):
        return Message("user", value)
    if isinstance(value, Mapping):
        return Message(**value)
    raise wrong_type("a message", "a Message, a str or a dict with role and content", value)


def _as_tool(value: object) -> Tool:
    if isinstance(value, Tool):
        return value
    if isinstance(value, str):
        return Tool(value)
    if isinstance(value, Mapping):
        return Tool(**value)
    raise wrong_type("a tool", "a Tool, a name or a dict of its fields", value)
