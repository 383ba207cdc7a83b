"""How the harness fails a test.

These are `AssertionError`s and never `LLMError`s, so that a retry loop does not take one for a
provider failure. Most are recorded as well as raised, so code that swallows them still fails.
"""


class HarnessError(AssertionError):
    """The base of everything that the harness reports."""


class UnexpectedRequest(HarnessError):
    """A request arrived and no reply was scripted for it."""


class UnhandledRequest(HarnessError):
    """A scenario ended with a request that the test never answered."""


class UnusedReply(HarnessError):
    """A pushed reply was never asked for."""


class StreamLeak(HarnessError):
    """A stream was left open, or was closed only by the garbage collector."""


class TaskLeak(HarnessError):
    """An asyncio task outlived the job that started it, and still ran when the test ended."""


class RequestRefused(HarnessError):
    """The real provider would have refused a request. The caller gets the provider's 400."""

    rule: str = ""
    """The name of the rule that the request broke."""


class ScriptError(HarnessError):
    """The script is at fault: one of its functions raised, or its route cannot carry a reply."""


class Stalled(HarnessError):
    """Nothing can run any more, or one of `harness.limits` was passed."""


class WaitTimeout(Stalled):
    """A wait ran out of its `within=` seconds. It is raised and not recorded."""


class Misuse(HarnessError):
    """The test used the harness in a way that cannot work. Only a forgotten `await` is recorded."""


class JobCancelled(Exception):
    """The outcome of a job that was cancelled."""
