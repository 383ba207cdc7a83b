"""Which tests are the plugin's to run."""

import inspect

import pytest

from . import private
from .deferred import RECIPES, is_ours
from .marker import is_marked


def claims(item: pytest.Function) -> bool:
    """Whether a test is async, and is explored or uses the harness."""
    if not (_uses_our_fixtures(item) or is_marked(item)):
        return False
    hypothesis = getattr(item.obj, "hypothesis", None)
    return inspect.iscoroutinefunction(hypothesis.inner_test if hypothesis else item.obj)


def _uses_our_fixtures(item: pytest.Function) -> bool:
    for name in RECIPES.keys() & item.fixturenames:
        for definition in reversed(private.definitions(item).get(name, ())):
            if is_ours(definition):
                return True
            if name not in definition.argnames:
                break
    return False


def drop_anyio_backends(metafunc: pytest.Metafunc) -> None:
    """Keep anyio from running one of our tests once for each of its backends."""
    item = metafunc.definition
    if "anyio_backend" in metafunc.fixturenames and claims(item):
        users = [private.parameters(item), *(d[-1].argnames for d in private.definitions(item).values() if d)]
        if not any("anyio_backend" in argnames for argnames in users):
            metafunc.fixturenames.remove("anyio_backend")
