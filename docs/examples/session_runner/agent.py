"""The agent loop: step after step, until the model stops."""

from dataclasses import dataclass, field

import trio

from trio_llm_harness import LLMClient, Message, errors

from .compaction import compact
from .history import History, Status
from .inbox import Inbox
from .retry import retry_delay
from .step import Step
from .tools import Permit, Toolbox, ToolFunction, allow_all

NEARLY_FULL = 0.9


@dataclass
class Agent:
    """A model, its tools and its limits. It keeps no state, so sessions can share one."""

    client: LLMClient
    tools: dict[str, ToolFunction] = field(default_factory=dict)
    permit: Permit = allow_all
    max_steps: int = 25
    context_limit: int = 200_000

    async def run_turn(self, history: History, inbox: Inbox) -> Status:
        steps = retries = 0
        recovered = False
        while True:
            if steering := inbox.take_steering():
                history.messages += [Message("user", text) for text in steering]
                steps = 0
            if history.tokens >= NEARLY_FULL * self.context_limit:
                await compact(self.client, history)
            is_last = steps + 1 >= self.max_steps
            step = Step(self.client, history, Toolbox(self.tools, self.permit, forbidden=is_last))
            try:
                await step.run()
            except errors.ContextOverflowError as overflow:
                if step.draft.has_output or recovered:
                    raise
                await self._make_room(history, overflow)
                recovered = True
            except errors.LLMError as error:
                delay = retry_delay(error, retries)
                if step.draft.has_output or delay is None:
                    raise
                await trio.sleep(delay)
                retries += 1
            else:
                if step.declined:
                    return "declined"
                if not inbox.steering and (is_last or not step.draft.results):
                    return "completed"
                steps, retries, recovered = steps + 1, 0, False

    async def _make_room(self, history: History, overflow: errors.ContextOverflowError) -> None:
        try:
            compacted = await compact(self.client, history)
        except errors.LLMError as error:
            raise overflow from error
        if not compacted:
            raise overflow
