from contextlib import suppress
from types import SimpleNamespace

import pytest
import trio

from conversation_queue import AgentLoop, Client, Message, Store, open_queue


class Person(Client):
    """A client whose request ids are its texts, so that notices are easy to read."""

    def __init__(self, queue, interface):
        super().__init__(interface)
        self.queue = queue

    def say(self, *texts, **fields):
        for text in texts:
            self.queue.submit(Message(self, text, text, **fields))

    def news(self):
        """The notices since the last call."""
        lines = []
        with suppress(trio.WouldBlock):
            while notice := self.notices.receive_nowait():
                lines.append(f"{notice.kind} {notice.request_id} {notice.detail}".strip())
        return lines


@pytest.fixture
def loop(harness):
    return harness.stub(spec=AgentLoop)


@pytest.fixture
def store(harness):
    store = SimpleNamespace(save=harness.stub(spec=Store.save), commit=harness.stub(spec=Store.commit))
    store.save.always(lambda message: len(store.save.calls))
    store.commit.always(None)
    return store


@pytest.fixture
async def queue(harness, loop, store):
    return await harness.enter(open_queue(loop, store, budget=100))


@pytest.fixture
def alice(queue):
    return Person(queue, "web")


@pytest.fixture
def bob(queue):
    return Person(queue, "web")


@pytest.fixture
def carol(queue):
    return Person(queue, "phone")


@pytest.fixture
async def busy(queue, loop):
    """A run in progress, for somebody else's message."""
    Person(queue, "web").say("earlier")
    return await loop.next_call()
