"""What all formats share in an exchange: judging the request, and the answer's head, errors and totals."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from .. import events as ev
from .._data.common import FinishReason
from .._data.http import HttpRequest, HttpResponse
from .._data.reply import Reply
from .._data.request import Tool
from .._data.rules import RuleSet, Violation
from .._data.tape import Framing
from .._data.tokens import count_tokens
from ..errors import LLMError, RateLimit
from .assembly import Assembler
from .blocks import Block
from .exchange import Exchange, Unwritable
from .judging import Fault, Rule, first_violation
from .memory import Memory
from .prompt import Prompt
from .reading import Body, Json, read_body
from .refusals import ErrorStyle, error_of
from .routes import Route
from .usage import UsageNames, plain_counts, scripted_counts, write_usage
from .writing import JSON_TYPE, NO_JSON_FORM, SSE_TYPE, dumps

_CUT = FinishReason("length")


class Codec(Assembler, Exchange):
    rules: ClassVar[Mapping[str, Rule]]
    errors: ClassVar[ErrorStyle]
    finish_words: ClassVar[Mapping[str, str]]
    usage_names: ClassVar[UsageNames]
    own_quirks: ClassVar[tuple[str, ...]]
    """The quirks that it can show, beside those that any stream can."""
    id_header: ClassVar[str] = "x-request-id"

    quirks: tuple[str, ...] = ()

    def __init__(self, prompt: Prompt, route: Route, memory: Memory) -> None:
        super().__init__(prompt.request)
        self.prompt = prompt
        self.route = route
        self.memory = memory

    @classmethod
    def receive(cls, http: HttpRequest, route: Route, memory: Memory) -> "Codec":
        return cls(cls.read_request(read_body(http.body), route, memory), route, memory)

    @staticmethod
    @abstractmethod
    def read_request(body: Body, route: Route, memory: Memory) -> Prompt: ...

    @abstractmethod
    def faults(self) -> Iterable[Fault]:
        """Every rule that the request breaks, in force or not."""

    @abstractmethod
    def write_whole(self) -> object:
        """The body of an answer that is not streamed."""

    def write_empty(self) -> bytes:
        """A chunk with no choices."""
        raise NotImplementedError

    def adopt(self, issued: Any) -> None:
        """Remember what a recording has sent as if this had issued it. The format's decoder names it."""

    def resume(self, sent: bytes) -> None:
        """Get ready to write an error into a stream that a recording began."""

    @property
    def framing(self) -> Framing:
        return "sse" if self.request.stream else "whole"

    def limit_headers(self, levels: Mapping[str, RateLimit], now: float) -> dict[str, str]:
        return self.errors.limit_headers(levels, now)

    def violation(self, rules: RuleSet) -> Violation | None:
        return first_violation(self.faults(), self.rules, rules, own_host=self.route.own_host)

    def refuse(self, error: LLMError) -> HttpResponse:
        try:
            return self.errors.response(error, self._request_id())
        except NO_JSON_FORM as cause:
            raise Unwritable(error, cause) from None

    def begin(self, serial: int, reply: Reply) -> None:
        self.serial = serial
        self.usage = getattr(reply.source, "usage", None)

    def whole(self, events: Sequence[ev.Event]) -> HttpResponse:
        self._started = True
        # Without a finish the body will be cut short, and like any cut output it may end inside a call.
        self.reason = _CUT
        for event in events:
            if type(event) is ev.ProviderError:
                return self.refuse(error_of(event))
            self.encode(event)
        try:
            return HttpResponse(200, (JSON_TYPE, self._request_id()), dumps(self.write_whole()))
        except NO_JSON_FORM as cause:
            raise Unwritable(None, cause) from None

    def head(self) -> HttpResponse:
        return HttpResponse(200, (SSE_TYPE, self._request_id()))

    def encode_error(self, error: LLMError) -> bytes:
        try:
            return self.write_error(error)
        except NO_JSON_FORM as cause:
            raise Unwritable(error, cause) from None

    def ping(self) -> bytes:
        return b": ping\n\n"

    def offered(self, block: Block) -> Tool | None:
        """The request's tool that a block calls."""
        if block.kind != "call":
            return None
        return next((tool for tool in self.request.tools if tool.name == block.name), None)

    def finish_word(self, refusal: str | None = None) -> str:
        """The provider's word for why the turn ended. `refusal` is its word for a turn that declines."""
        reason = self.reason
        if reason.raw is not None:
            return reason.raw
        if refusal and reason.normalized == "stop" and "refusal" in [b.kind for b in self.blocks]:
            return refusal
        if (word := self.finish_words.get(reason.normalized)) is None:
            raise self.cannot_carry(
                f"the finish reason {reason.normalized!r}",
                f"Give the word to send, as in finish=FinishReason({reason.normalized!r}, raw='...'), "
                "or end the reply with .then_fail(error).",
            )
        return word

    def usage_object(self, absent: int | None = None) -> Json:
        """The scripted usage, or else an estimate for the output so far, under the format's names."""
        if self.usage is not None:
            return write_usage(scripted_counts(self.usage), self.usage_names, absent)
        output = reasoning = 0
        for block in self.blocks:
            output += (tokens := count_tokens(block.name + block.text))
            if block.kind == "reasoning":
                reasoning += tokens
        counts = plain_counts(self.prompt.tokens, output, reasoning or None)
        return write_usage(counts, self.usage_names, absent)

    def _request_id(self) -> tuple[str, str]:
        return self.id_header, f"req_{self.serial}"
