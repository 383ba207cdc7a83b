"""Switches off what frameworks send and fetch by default, which no injected client catches."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ..patches import Patches

_LITELLM_DOWNLOADS = ("LITELLM_OFFLINE_MODE", "LITELLM_LOCAL_MODEL_COST_MAP")
_TRACING = "agents.tracing.processors"


def _skip_upload(enqueue: Callable[[Any, object], None]) -> Callable[[Any, object], None]:
    """Keep openai-agents' traces from OpenAI. The user's own processors and exporters still get them."""

    def unless_uploaded(processor: Any, item: object) -> None:
        if not isinstance(processor._exporter, sys.modules[_TRACING].BackendSpanExporter):
            enqueue(processor, item)

    return unless_uploaded


_NO_UPLOAD = Patches(
    {_TRACING: {f"BatchTraceProcessor.{hook}": _skip_upload for hook in ("on_trace_start", "on_span_end")}}
)


def stay_offline(cleanup: ExitStack) -> None:
    for name in _LITELLM_DOWNLOADS:
        if name not in os.environ:
            os.environ[name] = "True"
            cleanup.callback(os.environ.pop, name, None)
    _NO_UPLOAD.hold(cleanup)
    cleanup.callback(_NO_UPLOAD.release, cleanup)
