"""One batch of messages: stored, given to the agent loop, reported and committed."""

import logging
from collections.abc import Sized
from functools import partial

import trio

from .clients import Kind, Message, Notice
from .ports import AgentLoop, Decision, Retry, Store, Text, Usage

RETRY_SECONDS = 1
COMMIT_SECONDS = 5

logger = logging.getLogger(__name__)


class Run:
    def __init__(self, batch: list[Message], loop: AgentLoop, store: Store, backlog: Sized) -> None:
        self._messages = batch.copy()  # one that cannot be stored drops out
        self._loop = loop
        self._store = store
        self._backlog = backlog
        self._scope = trio.CancelScope()
        self._yielded = False
        self._ended = False

    def abort(self) -> None:
        """It works at any time, even before `execute` has begun."""
        self._scope.cancel()

    async def execute(self) -> None:
        """Each sender hears exactly one ending, however the run stops."""
        ending: tuple[Kind, str] = ("cancelled", "")
        try:
            with self._scope:
                if (stored_id := await self._save()) is not None:
                    await self._answer(stored_id)
                ending = ("handoff" if self._yielded else "done", "")
        except Exception as error:
            ending = ("error", str(error))
        finally:
            # A loop may finish, or fail, without ever noticing its cancellation.
            self._broadcast(*(("cancelled", "") if self._scope.cancel_called else ending))
            self._ended = True
            await self._commit()

    async def _save(self) -> int | None:
        stored_id = None
        for message in self._messages.copy():
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                stored_id = await self._store.save(message)
            except Exception as error:
                self._messages.remove(message)
                message.reply("error", str(error))
        return stored_id

    async def _answer(self, stored_id: int) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        self._broadcast("working")
        attempt = partial(
            self._loop,
            texts=[message.text for message in self._messages],
            attachments=[file for message in self._messages for file in message.attachments],
            stored_id=stored_id,
            emit=self._emit,
            checkpoint=self._checkpoint,
        )
        try:
            await attempt()
        except Retry:
            self._yielded = False
            await trio.sleep(RETRY_SECONDS)
            await attempt()

    async def _emit(self, event: Text | Usage) -> None:
        if isinstance(event, Usage):  # tokens are spent even if the run is over
            self._broadcast("usage", str(event.tokens))
        elif not (self._ended or self._scope.cancel_called):
            self._broadcast("text", event.text)
        await trio.lowlevel.checkpoint()

    def _checkpoint(self) -> Decision:
        self._yielded = len(self._backlog) > 0
        return "yield" if self._yielded else "continue"

    def _broadcast(self, kind: Kind, detail: str = "") -> None:
        for sender in dict.fromkeys(message.sender for message in self._messages):
            sender.tell(Notice(kind, self._messages[-1].request_id, detail))

    async def _commit(self) -> None:
        # Shielded, so a cancellation loses nothing; bounded, so a stuck store cannot stop the queue.
        try:
            with trio.fail_after(COMMIT_SECONDS, shield=True):
                await self._store.commit()
        except Exception:
            logger.exception("the turn was not committed")
