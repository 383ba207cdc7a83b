"""Makes room in the context, by having the model summarise the older messages."""

from trio_llm_harness import LLMClient, Request, errors

from .history import Compaction, History

INSTRUCTION = "Summarise the conversation so far."


async def compact(client: LLMClient, history: History) -> bool:
    """Return whether there was anything to summarise. A failure or an interrupt changes no message."""
    covers = _cut(history)
    if covers is None:
        return False
    request = Request([*history.context(end=covers), INSTRUCTION])
    history.compactions.append(compaction := Compaction(covers))
    try:
        response = await client.generate(request)
        if response.finish_reason != "stop" or not response.text:
            raise errors.InvalidOutputError("the model gave no whole summary")
    except BaseException:
        compaction.status = "failed"
        raise
    compaction.summary, compaction.status = response.text, "completed"
    history.tokens = 0
    return True


def _cut(history: History) -> int | None:
    """Before the latest prompt, so that no call is parted from its result. In one long turn, the end."""
    messages, covered = history.messages, history.latest_summary.covers
    for index in range(len(messages) - 1, covered, -1):
        if messages[index].role == "user" and messages[index - 1].role != "user":
            return index
    return len(messages) if len(messages) > covered and messages[-1].role != "user" else None
