"""The fixtures. None uses another by name, since a project may have taken any of the names."""

import pytest

from .deferred import RECIPES, Deferred
from .item import HarnessTest


def _give(request: pytest.FixtureRequest) -> Deferred:
    if not isinstance(request.node, HarnessTest):
        pytest.fail(
            f"the {request.fixturename!r} fixture works only as a parameter of an `async def` test function "
            f"or of its fixtures, and {request.node.name} is not one. Make the test async, or call "
            "trio_llm_harness.run(test) from it.",
            pytrace=False,
        )
    return RECIPES[str(request.fixturename)]


@pytest.fixture
def harness(request: pytest.FixtureRequest) -> Deferred:
    """The test's `Harness`. It makes an `async def` test run on Trio, under virtual time."""
    return _give(request)


@pytest.fixture
def llm_harness(request: pytest.FixtureRequest) -> Deferred:
    """The `harness` fixture, for projects that have one of their own by that name."""
    return _give(request)


@pytest.fixture
def llm(request: pytest.FixtureRequest) -> Deferred:
    """The harness's fake model. It makes an `async def` test run on Trio, under virtual time."""
    return _give(request)


@pytest.fixture
def fake_llm(request: pytest.FixtureRequest) -> Deferred:
    """The `llm` fixture, for projects that have one of their own by that name."""
    return _give(request)
