import pytest

from trio_llm_harness import Misuse, explore, reply


def test_a_breakable_reply_that_is_never_played_is_an_error():
    async def test(harness):
        harness.llm.always(reply.text("a").break_anywhere())

    with pytest.raises(Misuse, match="nothing to cut"):
        explore(test)
