import gc
import os

import pytest

# Read when the frameworks are imported. No test here may reach a real host.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_OFFLINE_MODE="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
)


@pytest.fixture
def small_heap():
    """Keeps the frameworks' objects out of `gc.collect`, where they take a second each time."""
    gc.freeze()
    yield
    gc.unfreeze()
