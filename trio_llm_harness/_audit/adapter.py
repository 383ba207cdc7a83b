"""The user's `open_agent`, held open by a job, and each `send` as a job beside it."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeAlias

import trio

from .._core.harness import Harness
from .._core.job import Job, call_async
from .._core.llm import FakeLLM
from .._data.values import brief

Send: TypeAlias = Callable[[str], Awaitable[str]]
OpenAgent: TypeAlias = Callable[[FakeLLM, Any], AbstractAsyncContextManager[Send]]


class Adapter:
    def __init__(self, harness: Harness, open_agent: OpenAgent, tool: object, *, asyncio: bool) -> None:
        start = harness.start_asyncio if asyncio else harness.start
        self.send: Callable[[str], Job[object]] | None = None
        """Starts a turn, once the adapter has yielded."""
        self.leaving = trio.Event()
        """Set it to leave the adapter's block."""

        async def adapter() -> None:
            with _no_exit():
                async with _as_manager(open_agent(harness.llm, tool)) as send:
                    if not callable(send):
                        raise TypeError(f"the adapter must yield `async def send(prompt)`, not {brief(send)}")
                    context = contextvars.copy_context()  # as if each turn ran inside the block
                    self.send = lambda prompt: context.run(start, _sender(send), prompt)
                    await harness._world.side().run(self.leaving.wait)

        self.job: Job[None] = start(adapter)


def _sender(agents_send: Send) -> Callable[[str], Awaitable[object]]:
    async def send(prompt: str) -> object:
        with _no_exit():
            return await call_async("send", agents_send, prompt)

    return send


@contextmanager
def _no_exit() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        raise RuntimeError(f"it called sys.exit({exit.code!r})") from exit


def _as_manager(opened: object) -> AbstractAsyncContextManager[Send]:
    if isinstance(opened, AbstractAsyncContextManager):
        return opened
    if inspect.iscoroutine(opened):
        opened.close()
    raise TypeError(
        f"open_agent(llm, tool) must give an async context manager, not {type(opened).__name__}. "
        "Write an `async def` that yields `send`, under @contextlib.asynccontextmanager."
    )
