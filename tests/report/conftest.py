import json
import re

import pytest

from trio_llm_harness import run
from trio_llm_harness._report import picture

from ..plugin.conftest import loaded, project

__all__ = ["loaded", "project"]


def draw(test, status="passed", message="", name="test"):
    """The picture of a test's run."""

    async def keep(harness):
        await test(harness)
        return harness.timeline

    return picture(name, status, run(keep), message)


def read_page(path):
    """The data that a page carries."""
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"
