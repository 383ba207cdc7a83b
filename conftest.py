"""Runs the docs: the ```python blocks of a Markdown page, joined, are one test module."""

import re
import sys
import types

import pytest

FENCE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Page(pytest.Module):
    def _getobj(self):
        text = self.path.read_text()
        source = ""
        for block in FENCE.finditer(text):
            # Padding keeps the page's own line numbers in tracebacks.
            source += "\n" * (text.count("\n", 0, block.start(1)) - source.count("\n")) + block[1]
        module = types.ModuleType("page_" + re.sub(r"\W", "_", self.nodeid))
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        exec(compile(source, module.__file__, "exec"), vars(module))
        return module


def pytest_collect_file(file_path, parent):
    return Page.from_parent(parent, path=file_path) if file_path.suffix == ".md" else None
