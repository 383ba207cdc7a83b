"""One request to the model, and the tools that its reply calls."""

import trio

from trio_llm_harness import LLMClient, Request, ToolCallPart

from .draft import Draft
from .history import History, error_result
from .tools import Declined, Toolbox


class Step:
    def __init__(self, client: LLMClient, history: History, toolbox: Toolbox) -> None:
        self.draft = Draft()
        self.declined = False
        self._client = client
        self._history = history
        self._toolbox = toolbox

    async def run(self) -> None:
        """However it ends, what arrived is in the history and every call has a result."""
        failure = None
        try:
            async with trio.open_nursery() as nursery:
                try:
                    await self._stream(nursery)
                except Exception as error:
                    # Raised here, it would cancel tools whose side effects have begun.
                    failure = error
        finally:
            self._history.messages += self.draft.messages()
            if self.draft.finish and self.draft.finish.usage:
                self._history.tokens = self.draft.finish.usage.total_tokens or 0
        if failure is not None:
            raise failure

    async def _stream(self, nursery: trio.Nursery) -> None:
        request = Request(
            self._history.context(),
            tools=self._toolbox.advertise(),
            tool_choice="none" if self._toolbox.forbidden else None,
        )
        async with self._client.stream(request) as stream:
            async for event in stream:
                if call := self.draft.feed(event):
                    nursery.start_soon(self._answer, call, nursery.cancel_scope)
        self.draft.check_finished()

    async def _answer(self, call: ToolCallPart, step_scope: trio.CancelScope) -> None:
        try:
            self.draft.results[call.id] = await self._toolbox.run(call)
        except Declined:
            self.draft.results[call.id] = error_result(call, "declined by the user")
            self.declined = True
            step_scope.cancel()
