"""Fixtures that have to wait for the Trio run.

pytest sets fixtures up before the test is called, but ours exist only inside the run. So an async
fixture, and any fixture that uses one, first gives a `Deferred`: a recipe that each run follows afresh.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import pytest

from . import private


class Deferred:
    def __init__(self, name: str, function: Callable[..., Any], kwargs: dict[str, Any]) -> None:
        self._name = name
        self._function = function
        self._kwargs = kwargs

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(
            f"the fixture {self._name!r} exists only inside the test's Trio run, so it has no {attribute!r} "
            "here. Name it as a parameter of the test or fixture; request.getfixturevalue cannot give it."
        )


HARNESS = Deferred("harness", lambda: None, {})
_LLM = Deferred("llm", lambda harness: harness.llm, {"harness": HARNESS})
RECIPES = {"harness": HARNESS, "llm_harness": HARNESS, "llm": _LLM, "fake_llm": _LLM}
"""What each of our fixtures gives."""


def is_ours(definition: pytest.FixtureDef[Any]) -> bool:
    """A fixture that only has the same name does not count."""
    return definition.func.__module__ == f"{__package__}.fixtures"


@contextmanager
def defer_fixture(fixturedef: Any, request: pytest.FixtureRequest) -> Iterator[None]:
    """While pytest sets a fixture up, show every plugin a plain function that returns its recipe."""
    original = function = fixturedef.func
    if not _needs_trio(function, [request.getfixturevalue(name) for name in fixturedef.argnames]):
        yield
        return
    if inspect.ismethod(function) and isinstance(request.instance, type(function.__self__)):
        function = function.__func__.__get__(request.instance)
    fixturedef.func = lambda **kwargs: Deferred(fixturedef.argname, function, kwargs)
    try:
        yield
    finally:
        fixturedef.func = original


def _needs_trio(function: Callable[..., Any], arguments: list[Any]) -> bool:
    if private.is_trio_fixture(function) or any(type(a) is Deferred for a in arguments):
        return True
    if private.is_asyncio_fixture(function):
        return False  # written for pytest-asyncio's loop, and left to it
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
