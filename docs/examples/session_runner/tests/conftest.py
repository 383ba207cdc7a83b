import pytest

from session_runner import Agent, Session


@pytest.fixture
def search(harness):
    async def search(query: str) -> str:
        """Search the web."""
        return f"found {query}"

    return harness.stub(search)


@pytest.fixture
def session(harness, llm, search):
    return Session(Agent(llm.client, {"search": search}), harness.nursery)
