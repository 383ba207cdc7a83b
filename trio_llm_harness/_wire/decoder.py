"""The half of reading a recorded response that all formats share: from its JSON to well-formed events."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, TypeAlias, cast

from .. import events as ev
from .._data.common import FinishReason, Normalized, Result
from .._data.values import ProviderMetadata
from ..errors import LLMError
from .blocks import Block, Kind
from .reading import Json, arguments
from .refusals import ErrorStyle
from .usage import UsageNames, read_usage, usage_of
from .writing import as_text

Echoes: TypeAlias = Mapping[str, set[str]]
"""For each signature, the texts that the provider took it back with."""
FIRST = (None, 0, "0")
"""The ways to write the index of the first choice."""


class Decoder(ABC):
    """A format names each block by a key of its own choice. What it does not know, it passes over."""

    errors: ClassVar[ErrorStyle]
    finish_words: ClassVar[Mapping[str, str]]
    """The table that the format writes with."""
    other_words: ClassVar[Mapping[str, Normalized]] = {}
    """Finish words that are only ever read."""
    usage_names: ClassVar[UsageNames]

    def __init__(self, echoes: Echoes) -> None:
        self.echoes = echoes
        self.events: list[ev.Event] = [ev.StepStart()]
        self.issued: list[tuple[int, Any]] = []
        self.unnamed: set[str] = set()
        self.counts: dict[str, int] = {}
        self.metadata: ProviderMetadata | None = None
        self.word = ""
        """The provider's word for why the turn ended."""
        self.finishes = 0
        """How many payloads have said that the turn is over."""
        self.error: LLMError | None = None
        self.open: dict[Hashable, Block] = {}
        self.blocks: dict[str, Block] = {}

    @abstractmethod
    def read_whole(self, body: Json) -> None:
        """Take in the answer to a request that did not stream."""

    @abstractmethod
    def read(self, payload: Json, name: str) -> None:
        """Take in one event of a stream. `name` is its `event:` field."""

    def split(self, payload: Json) -> list[Json] | None:
        """The payload as several, if it holds more than one delta, or one and the finish."""
        return None

    def done(self) -> None:  # noqa: B027
        """Take in `[DONE]`."""

    def failed(self, payload: Json, *, certain: bool = False) -> bool:
        """Take in the payload's error, if it has one or is `certain` to be one."""
        if certain or payload.get("error"):
            self.error = self.errors.read(payload)
        return self.error is not None

    def finish(self, word: str = "") -> None:
        self.word = word or self.word
        self.finishes += 1

    def count(self, usage: object) -> None:
        if usage:
            self.counts |= read_usage(usage, self.usage_names)

    def issue(self, thing: object) -> None:
        """Note what the server holds from the last event on."""
        self.issued.append((len(self.events) - 1, thing))

    def start(
        self,
        key: Hashable,
        kind: Kind,
        id: str = "",
        name: str = "",
        metadata: ProviderMetadata | None = None,
    ) -> Block:
        self.close(key)
        index = len(self.blocks)
        if not id or id in self.blocks:
            id = f"{kind}_recorded_{index}"
            if kind in ("call", "hosted"):
                self.unnamed.add(id)
        block = self.open[key] = self.blocks[id] = Block(kind, id, index, name, metadata)
        if kind == "reasoning":
            self.events.append(ev.ReasoningStart(id, metadata))
        elif kind in ("text", "refusal"):
            self.events.append(ev.TextStart(id, metadata, kind == "refusal"))
        else:
            self.events.append(ev.ToolInputStart(id, name, kind == "hosted"))
        return block

    def say(self, key: Hashable, kind: Kind, text: str, metadata: ProviderMetadata | None = None) -> None:
        """More prose. A block opens with its first text, since some providers refuse an empty one."""
        if text:
            self.add(self.open.get(key) or self.start(key, kind, metadata=metadata), text)

    def say_next(self, kind: Kind, text: str) -> None:
        """More prose, in a format with no blocks: a change of kind ends one."""
        if text and (block := self.open.get("prose")) and block.kind != kind:
            self.close("prose")
        self.say("prose", kind, text)

    def add(self, block: Block, text: str) -> None:
        if not text:
            return
        block.chunks.append(text)
        if block.kind == "reasoning":
            self.events.append(ev.ReasoningDelta(block.id, text))
        elif block.kind in ("text", "refusal"):
            self.events.append(ev.TextDelta(block.id, text))
        else:
            self.events.append(ev.ToolInputDelta(block.id, block.name, text))

    def close(self, key: Hashable) -> None:
        if (block := self.open.pop(key, None)) is None:
            return
        id, name = block.id, block.name
        if block.kind == "reasoning":
            self.events.append(ev.ReasoningEnd(id, None, block.metadata, block.signature))
        elif block.kind in ("text", "refusal"):
            self.events.append(ev.TextEnd(id, None, block.metadata))
        elif (input := arguments(text := block.text)) is text:
            self.events += ev.ToolInputEnd(id, name), ev.ToolInputError(id, name, text)
        else:
            self.events += ev.ToolInputEnd(id, name), ev.ToolCall(id, name, input, block.kind == "hosted")

    def call(self, kind: Kind, id: str, name: str, input: object) -> Block:
        """A call that comes in one piece."""
        block = self.start("whole call", kind, id, name)
        self.add(block, as_text(input))
        self.close("whole call")
        return block

    def answer(self, block: Block | None, result: Result) -> None:
        """The result of a hosted call. One whose call was in an earlier turn has no place in this one."""
        if block is not None and block.kind == "hosted" and block.result is None:
            block.result = result
            self.events.append(ev.ToolResult(block.id, block.name, result, None, True))

    def end(self) -> None:
        """Add the last events, if the turn came to its end."""
        if self.finishes and self.error is None:
            for key in list(self.open):
                self.close(key)
            ending = self._reason(), usage_of(self.counts), self.metadata
            self.events += ev.StepFinish(*ending), ev.Finish(*ending)

    def _reason(self) -> FinishReason:
        known = {word: reason for reason, word in reversed([*self.finish_words.items()])}
        known.update(self.other_words)
        reason = known.get(self.word, "unknown") if self.word else "stop"
        if reason == "stop" and any(block.kind == "call" for block in self.blocks.values()):
            reason = "tool_calls"
        return FinishReason(cast(Normalized, reason), self.word or None)
