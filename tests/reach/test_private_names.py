"""What we rely on inside other libraries is there, and is missed loudly when it moves."""

from operator import attrgetter

import anthropic
import openai
import pytest
import tenacity
from google.genai import _api_client as gemini
from hypercorn.trio import tcp_server

from trio_llm_harness import sdk
from trio_llm_harness.sdk._private import SELF_BUILT_GEMINI


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (openai, "_base_client"),
        (openai._base_client, "asyncify"),
        (anthropic, "_base_client"),
        (anthropic._base_client.BaseClient, "_make_connection_error"),
        (tenacity, "nap"),
    ],
)
async def test_a_name_that_has_moved_is_named(llm, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=f"installed version of .* lacks the name .*{name}"):
        sdk.transport(llm)


def test_geminis_optional_names_are_there():
    [changes] = SELF_BUILT_GEMINI.values()
    assert all(callable(attrgetter(path)(gemini)) for path in changes)


async def test_a_hypercorn_that_has_changed_is_named(llm, monkeypatch):
    monkeypatch.setattr(tcp_server, "TCPServer", lambda app, stream: None)
    with pytest.raises(RuntimeError, match="installed version of hypercorn"):
        sdk.listen(llm)
