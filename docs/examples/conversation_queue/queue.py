"""Takes messages at any time, and runs one batch at a time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .backlog import Backlog
from .clients import Message
from .ports import AgentLoop, Store
from .run import Run


class ConversationQueue:
    """Get one from `open_queue`. Its methods are synchronous, so their order is that of the calls."""

    def __init__(self, loop: AgentLoop, store: Store, budget: int) -> None:
        self._loop = loop
        self._store = store
        self._backlog = Backlog(budget)
        self._run: Run | None = None
        self._send_run, self._runs = trio.open_memory_channel[Run](1)
        self._closed = False

    def submit(self, message: Message) -> None:
        if self._closed:
            message.reply("refused", "the conversation is closed")
        elif self._run is None:
            self._dispatch([message])
        elif self._backlog.offer(message):
            message.reply("queued")
        else:
            message.reply("refused", "the queue is full")

    def abort(self) -> None:
        """Stop the run, and drop every message that waits."""
        if self._run is not None:
            self._run.abort()
        for message in self._backlog.take_all():
            message.reply("cancelled")

    def _close(self) -> None:
        self._closed = True
        self.abort()
        self._send_run.close()

    def _dispatch(self, batch: list[Message]) -> None:
        if batch[0].is_command:
            self._answer_command(batch[0])
        else:
            self._run = Run(batch, self._loop, self._store, self._backlog)
            self._send_run.send_nowait(self._run)

    def _answer_command(self, command: Message) -> None:
        if command.text == "/status":
            command.reply("answer", f"{len(self._backlog)} waiting")
        else:
            command.reply("error", f"unknown command: {command.text}")

    async def _work(self) -> None:
        # Shielded, so that every run gets to report its ending. `_close` is what stops it.
        with trio.CancelScope(shield=True), self._runs:
            async for run in self._runs:
                await run.execute()
                self._run = None
                self._drain()

    def _drain(self) -> None:
        while self._backlog and self._run is None:
            batch = self._backlog.take_batch()
            for message in batch:
                message.reply("dequeued")
            self._dispatch(batch)


@asynccontextmanager
async def open_queue(
    loop: AgentLoop, store: Store, *, budget: int = 2**20
) -> AsyncIterator[ConversationQueue]:
    """`budget` bounds the bytes that may wait. Leaving the block aborts, then waits for the commit."""
    queue = ConversationQueue(loop, store, budget)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(queue._work)
        try:
            yield queue
        finally:
            queue._close()
