"""Test code that calls language models: scripted replies, gates, interrupts and virtual time, on Trio."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # pytest imports this package at every start, so nothing is loaded until a name is used.
    def __getattr__(name: str) -> object:
        if name in ("cassette", "errors", "events", "reply", "sdk"):
            return import_module(f"{__name__}.{name}")
        if name == "__all__" or not name.startswith(("_", "pytest")):
            api = import_module(f"{__name__}._api")
            globals().update({public: getattr(api, public) for public in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
