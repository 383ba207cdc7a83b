"""Everything that `from trio_llm_harness import ...` gives."""

from . import cassette, errors, events, reply, sdk
from ._audit import AuditReport, Verdict, audit, audit_tests
from ._core.call import Call
from ._core.client import LLMClient
from ._core.gate import Gate, Hold
from ._core.harness import Harness
from ._core.job import Job
from ._core.lifecycle import open_harness, run
from ._core.limits import Limits
from ._core.llm import FakeLLM
from ._core.stub import Stub, StubCall
from ._core.timeline import Entry, Timeline
from ._data.common import FinishReason, Result, Usage
from ._data.failures import (
    HarnessError,
    JobCancelled,
    Misuse,
    RequestRefused,
    ScriptError,
    Stalled,
    StreamLeak,
    TaskLeak,
    UnexpectedRequest,
    UnhandledRequest,
    UnusedReply,
    WaitTimeout,
)
from ._data.http import HttpRequest
from ._data.parts import (
    CompactionPart,
    MediaPart,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from ._data.reply import Reply
from ._data.request import Message, Request, Tool, ToolChoice
from ._data.response import Response
from ._explore import BadToken, Counterexample, Exploration, NotRepeatable, explore

__all__ = [
    "AuditReport",
    "BadToken",
    "Call",
    "CompactionPart",
    "Counterexample",
    "Entry",
    "Exploration",
    "FakeLLM",
    "FinishReason",
    "Gate",
    "Harness",
    "HarnessError",
    "Hold",
    "HttpRequest",
    "Job",
    "JobCancelled",
    "LLMClient",
    "Limits",
    "MediaPart",
    "Message",
    "Misuse",
    "NotRepeatable",
    "Part",
    "ReasoningPart",
    "Reply",
    "Request",
    "RequestRefused",
    "Response",
    "Result",
    "ScriptError",
    "Stalled",
    "StreamLeak",
    "Stub",
    "StubCall",
    "TaskLeak",
    "TextPart",
    "Timeline",
    "Tool",
    "ToolCallPart",
    "ToolChoice",
    "ToolResultPart",
    "UnexpectedRequest",
    "UnhandledRequest",
    "UnusedReply",
    "Usage",
    "Verdict",
    "WaitTimeout",
    "audit",
    "audit_tests",
    "cassette",
    "errors",
    "events",
    "explore",
    "open_harness",
    "reply",
    "run",
    "sdk",
]

for _failure in (HarnessError, BadToken, JobCancelled, WaitTimeout, *HarnessError.__subclasses__()):
    _failure.__module__ = __package__  # tracebacks print it
