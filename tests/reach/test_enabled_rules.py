import pytest
from google.genai.errors import ClientError

from trio_llm_harness import RequestRefused, run, sdk


def test_a_rule_that_the_test_enabled_is_not_called_sure():
    async def test(harness):
        harness.llm.enable_rules("tool-call-without-result")
        asked = {"role": "user", "parts": [{"text": "hi"}]}
        call = {"role": "model", "parts": [{"function_call": {"name": "f", "args": {}}}]}
        with pytest.raises(ClientError):
            await sdk.gemini(harness.llm).aio.models.generate_content(
                model="m", contents=[asked, call, asked]
            )

    with pytest.raises(RequestRefused, match=r"(?s)provider may refuse it.*out of llm\.enable_rules"):
        run(test)
