import httpx
import pytest

from trio_llm_harness import errors, run, sdk
from trio_llm_harness._report import picture, write_page

KEY = "zq81-Vx7TmPw4Lk09RbNc3HsYd62Ge5Uj"
PATH = "/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def leaks(text):
    return [KEY[i : i + 12] for i in range(len(KEY) - 11) if KEY[i : i + 12] in text]


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        (f"http://127.0.0.1{PATH}", {"Authorization": f"Bearer {KEY}"}),
        (f"http://127.0.0.1{PATH}", {"x-api-key": KEY}),
        (f"http://127.0.0.1{PATH}", {"Helicone-Auth": KEY}),
        (f"http://127.0.0.1{PATH}", {"Cookie": f"a=b; session={KEY}"}),
        (f"http://127.0.0.1{PATH}?alt=sse&key={KEY}", {}),
        (f"http://127.0.0.1{PATH}?code={KEY}", {}),
        (f"http://me:{KEY}@127.0.0.1{PATH}", {}),
    ],
)
def test_a_key_is_hidden_wherever_it_is_quoted(path, url, headers):
    async def test(harness):
        async def ask():
            async with httpx.AsyncClient(transport=sdk.transport(harness.llm)) as client:
                await client.post(url, headers=headers, json=BODY)
            await log(f"sent {url} {headers}")
            raise RuntimeError(f"refused {url} {headers}")

        log = harness.stub(name="log")
        log.always(None)
        harness.timeline.note(f"before any request: {KEY}")
        harness.llm.push(errors.AuthenticationError(f"Incorrect key: {KEY}"))
        await harness.start(ask).outcome()
        return harness.timeline

    timeline = run(test)
    write_page(path, [picture(f"test[{KEY}]", "failed", timeline, f"assert '{KEY[:15]}...{KEY[-13:]}' == 1")])
    page = path.read_text("utf-8")
    assert not leaks(page)
    assert not leaks(str(timeline))
    assert "before any request: [hidden]" in str(timeline)
    assert "Incorrect key: [hidden]" in page
    assert f"POST 127.0.0.1{PATH}" in page


def test_a_key_in_any_url_is_hidden():
    drawn = picture("test", "failed", None, "no answer from 'http://127.0.0.1/?api-key=abc&page=2'")
    assert drawn.message == "no answer from 'http://127.0.0.1/?api-key=[hidden]&page=2'"


def test_a_placeholder_key_hides_no_words():
    async def test(harness):
        harness.llm.push("a test of tests")
        await sdk.openai(harness.llm, api_key="test").chat.completions.create(**BODY)
        return harness.timeline

    assert "a test of tests" in picture("test", "passed", run(test)).steps[-1].text
