"""Every private name of pytest, and of its other plugins, that this plugin relies on.

pytest has no public way to ask which definition a fixture's name stands for, or to set a test's fixtures
up a second time. Names are looked up when they are needed, so a move fails only the tests that need them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

__tracebackhide__ = True


def _reach(owner: object, path: str, library: str = "pytest") -> Any:
    try:
        for name in path.split("."):
            owner = getattr(owner, name)
    except AttributeError:
        from importlib.metadata import version

        from .._data.moved import moved

        raise moved(f"{library} {version(library)}", name) from None
    return owner


class Function(pytest.Function):
    """An item that takes the place of a collected one, and trims its own tracebacks."""

    @classmethod
    def take_over(cls, item: pytest.Function) -> pytest.Function:
        assert item.parent is not None
        return cls.from_parent(
            item.parent,
            name=item.name,
            callspec=getattr(item, "callspec", None),
            fixtureinfo=_reach(item, "_fixtureinfo"),
            keywords={item.callspec.id: True} if hasattr(item, "callspec") else None,
            originalname=item.originalname,
        )

    def trim(self, entries: Any, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        """Of the traceback entries that pytest would show, those to keep."""
        return entries

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        return self.trim(super()._traceback_filter(excinfo), excinfo)


def parameters(item: pytest.Function) -> Sequence[str]:
    """The fixtures that the test function itself names."""
    names: Sequence[str] = _reach(item, "_fixtureinfo.argnames")
    return names


def definitions(item: pytest.Function) -> Mapping[str, Sequence[pytest.FixtureDef[Any]]]:
    """For each fixture that a test needs, all that have its name. The last one overrides the others."""
    found: Mapping[str, Sequence[pytest.FixtureDef[Any]]] = _reach(item, "_fixtureinfo.name2fixturedefs")
    return found


def active_fixtures(item: pytest.Function) -> list[pytest.FixtureDef[Any]]:
    """Those that have been set up, by `getfixturevalue` too."""
    return [*_reach(item, "_request._fixture_defs").values()]


def request_of(item: pytest.Function) -> object:
    """What the `request` fixture gives the test."""
    return _reach(item, "_request")


def renew_instance(item: pytest.Function) -> None:
    _reach(item, "_instance")
    item._instance = _reach(item, "_getinstance")()


def forget_fixtures(item: pytest.Function) -> None:
    """After this, `Function.setup` builds the function-scoped fixtures again."""
    _reach(item, "_initrequest")()


def tear_down_fixtures(item: pytest.Function) -> None:
    """Run the finalisers of the function-scoped fixtures now, and not after the test."""
    finalizers = _reach(item.session, "_setupstate.stack")[item][0]
    with _stash_kept(item), ExitStack() as stack:
        stack.callback(_drop_ended_users, item)
        for finalizer in finalizers[1:]:  # the first is the item's own
            stack.callback(finalizer)
        del finalizers[1:]


@contextmanager
def _stash_kept(item: pytest.Function) -> Iterator[None]:
    """`tmp_path` takes out an entry that its next teardown needs."""
    stashed = dict(_reach(item.stash, "_storage"))
    try:
        yield
    finally:
        for key, value in stashed.items():
            item.stash.setdefault(key, value)


def _drop_ended_users(item: pytest.Function) -> None:
    """A wider fixture remembers each of its users, and would keep every run's."""
    active = active_fixtures(item)
    ended = [definition for definition in active if definition.scope == "function"]
    for definition in active:
        finalizers = getattr(definition, "_finalizers", [])
        while finalizers and getattr(getattr(finalizers[-1], "func", None), "__self__", None) in ended:
            finalizers.pop()


def forget_output(config: pytest.Config) -> None:
    """Empty `caplog`, and what has been captured for the report."""
    if (logging := config.pluginmanager.getplugin("logging-plugin")) is not None:
        _reach(logging, "caplog_handler").clear()
        _reach(logging, "report_handler").clear()
    if (capture := config.pluginmanager.getplugin("capturemanager")) is not None:
        _reach(capture, "read_global_capture")()


@contextmanager
def uncaptured(config: pytest.Config) -> Iterator[None]:
    with ExitStack() as stack:
        if (capture := config.pluginmanager.getplugin("capturemanager")) is not None:
            stack.enter_context(_reach(capture, "global_and_fixture_disabled")())
        yield


def is_trio_fixture(function: Callable[..., Any]) -> bool:
    return getattr(function, "_force_trio_fixture", False)


def is_asyncio_fixture(function: Callable[..., Any]) -> bool:
    return getattr(function, "_force_asyncio_fixture", False)


def nursery_placeholder() -> object:
    """What pytest-trio's `nursery` fixture gives, for the runner to replace."""
    import pytest_trio.plugin  # type: ignore[import-untyped]

    return _reach(pytest_trio.plugin, "NURSERY_FIXTURE_PLACEHOLDER", "pytest-trio")


def allow_function_scoped_fixtures(test: Any) -> None:
    """Switch off Hypothesis's warning that fixtures are not rebuilt for each example."""
    from hypothesis import HealthCheck, settings

    test = getattr(test, "__func__", test)
    current = _reach(test, "_hypothesis_internal_use_settings", "hypothesis")
    allowed = {*current.suppress_health_check, HealthCheck.function_scoped_fixture}
    test._hypothesis_internal_use_settings = settings(current, suppress_health_check=[*allowed])
