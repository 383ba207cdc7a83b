"""Importing optional dependencies on first use."""

from importlib import import_module
from typing import Any

__tracebackhide__ = True


def need(module: str, extra: str) -> Any:
    """Import a module, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"this needs {module}, which is not installed. Install trio-llm-harness with its "
            f"{extra!r} extra: trio-llm-harness[{extra}]",
            name=module,
        ) from None
