"""Frameworks that build their own clients, under `intercept`."""

import pytest
import trio

from trio_llm_harness import errors, reply, sdk


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_OFFLINE_MODE", "True")
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")


def langchain_model(vendor, url):
    if vendor == "openai":
        return pytest.importorskip("langchain_openai").ChatOpenAI(model="m", base_url=url + "/v1")
    if vendor == "anthropic":
        return pytest.importorskip("langchain_anthropic").ChatAnthropic(model="m", base_url=url)
    return pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI(model="m", base_url=url)


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "gemini"])
async def test_langchain_async_and_sync(harness, llm, outside, vendor):
    llm.always(reply.text("ok").paced(first=10))
    llm.push(errors.OverloadedError())
    with sdk.intercept(llm):
        model = langchain_model(vendor, outside.url)
        assert (await trio.to_thread.run_sync(model.invoke, "hi")).text == "ok"
        began = harness.now
        assert [m.text for m in await trio.to_thread.run_sync(model.batch, ["a", "b"])] == ["ok", "ok"]
        assert (await harness.start_asyncio(model.ainvoke, "hi").result()).text == "ok"
    assert harness.now - began == pytest.approx(20)
    assert outside.paths == []


@pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"])
async def test_litellm_async_and_sync(harness, llm, outside, model):
    litellm = pytest.importorskip("litellm")
    ask = {"model": model, "messages": [{"role": "user", "content": "hi"}], "api_base": outside.url}
    llm.always(reply.text("ok").paced(first=10))
    with sdk.intercept(llm):
        first = await trio.to_thread.run_sync(lambda: litellm.completion(**ask))
        second = await harness.start_asyncio(litellm.acompletion, **ask).result()
    assert first.choices[0].message.content == second.choices[0].message.content == "ok"
    assert (harness.now, outside.paths) == (20, [])
