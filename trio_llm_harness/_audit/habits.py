"""What one plain turn shows of an agent: its route, which request is the real one, how it wraps an answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from .._core.call import Call
from .._data.request import Request
from .._wire.routes import find_route
from ..sdk._intercept import LISTENING
from .tool import TOOL

PROMPT = "What is the capital of Norway?"

_SLOT = "\0"


def remark(number: int) -> str:
    """The answer to a request that no check is about. No two are the same."""
    return f"Noted as item {number} today."


def bare(text: str) -> str:
    """Without what an agent may change in passing an answer on: case, spacing, counts."""
    return re.sub(r"[\s\d]", "", text.casefold())


def holds(text: str, part: str) -> bool:
    return " ".join(part.casefold().split()) in " ".join(text.casefold().split())


def offers_tool(request: Request) -> bool:
    return any(tool.name == TOOL for tool in request.tools)


def words_of(request: Request) -> str:
    """All the text and tool results that the model is shown."""
    texts = [request.system, *(message.text for message in request.messages)]
    return "\n".join(texts + [result.text for result in request.tool_results])


class Habits:
    """`main` is the call whose answer `send` returned. The others are side requests, such as for a title."""

    def __init__(self, main: Call, calls: Sequence[Call], returned: str) -> None:
        route = find_route(main.http.method, main.http.url) if main.http else None
        self.wire = route.format if route else "client"
        self.unsure_rules = ["tool-call-without-result"] if self.wire == "gemini" else []
        """Request rules that are off by default on its wire. Breaking one earns a note."""
        self.over_socket = main.http is not None and urlsplit(main.http.url).netloc in LISTENING
        """Whether it goes through `sdk.listen`."""
        self.streams = main.request.stream
        self.offers_tool = offers_tool(main.request)
        self.only_sides_offer_tool = not self.offers_tool and any(offers_tool(c.request) for c in calls)
        choice = main.request.tool_choice
        self.serial = main.request.options.get("parallel_tool_calls") is False or bool(
            choice is not None and choice.disable_parallel_tool_use
        )
        """Whether it asks the model for one tool call at a time."""
        self.prompts = main.request.user_texts.count(PROMPT)
        """How many of a first request's messages are the prompt."""
        self._main = _traits(main.request, [PROMPT])
        self._sides = [_traits(call.request, [PROMPT]) for call in calls if call is not main]
        slotted = re.sub(re.escape(remark(main.number)), _SLOT, " ".join(returned.split()), flags=re.I)
        self._frame = bare(slotted)

    def is_side(self, request: Request, prompts: Sequence[str]) -> bool:
        if request.messages and request.messages[-1].role == "tool":
            return False
        if self.offers_tool and not offers_tool(request):
            return True
        traits = _traits(request, prompts)

        def likeness(known: _Traits) -> tuple[int, int]:
            return _matches(traits.kind, known.kind), _matches(traits.words, known.words)

        return any(likeness(side) > likeness(self._main) for side in self._sides)

    def presents(self, returned: object, answer: str) -> bool:
        """Whether `send` gave `answer` as it gives any good one, with no word of a failure."""
        if not answer and returned in (None, "", "None"):
            return True
        return isinstance(returned, str) and bare(returned) == self._frame.replace(_SLOT, bare(answer))


class _Traits(NamedTuple):
    kind: tuple[object, ...]
    """What stays the same from turn to turn."""
    words: tuple[str, ...]
    """They decide between requests of one kind, such as those for the parts of a document."""


def _matches(mine: Sequence[object], theirs: Sequence[object]) -> int:
    return sum(one == other for one, other in zip(mine, theirs, strict=True))


def _traits(request: Request, prompts: Sequence[str]) -> _Traits:
    asked = "".join(request.user_texts[-1:])
    for prompt in prompts:
        asked = asked.replace(prompt, _SLOT)
    kind = (
        offers_tool(request),
        request.model,
        request.stream,
        request.options.get("max_tokens"),
        request.output_schema is None,
        bare(request.system)[:40],
        bare(asked)[:12],
    )
    return _Traits(kind, (request.system, asked))
