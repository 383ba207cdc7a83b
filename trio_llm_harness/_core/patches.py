"""Temporary changes to other libraries, made without importing them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

from .._data.moved import moved

Change: TypeAlias = Callable[[Any], object]
"""Given what an attribute holds, it returns what to put there."""


class Patches:
    """Changes by module and dotted attribute, in force for as long as anyone holds them.

    A module that is imported meanwhile is changed before its importer sees it. The modules that are named
    in `optional` may lack their attributes.
    """

    def __init__(self, table: Mapping[str, Mapping[str, Change]], optional: Collection[str] = ()) -> None:
        self._table = table
        self._optional = optional
        self._holders: set[object] = set()
        self._made: list[tuple[object, str, object, object]] = []  # owner, attribute, original, replacement
        self._lock = threading.RLock()

    def hold(self, holder: object) -> bool:
        """Returns whether this holder is new."""
        with self._lock:
            if holder in self._holders:
                return False
            self._holders.add(holder)
            try:
                self._install()
            except BaseException:
                self.release(holder)
                raise
            return True

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self._holders:
                return
            if self in sys.meta_path:  # a new list, since another thread may be going through the old one
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            while self._made:
                owner, attribute, original, replacement = self._made.pop()
                if getattr(owner, attribute) is replacement:  # or else someone has undone an older patch
                    setattr(owner, attribute, original)

    def _install(self) -> None:
        for name in self._table:
            if (module := sys.modules.get(name)) is not None:
                self._change(name, module)
            elif self not in sys.meta_path:
                sys.meta_path = [self, *sys.meta_path]

    def _change(self, name: str, module: ModuleType) -> None:
        for path, change in self._table[name].items():
            owner_name, _, attribute = map(sys.intern, path.rpartition("."))  # or types cache each copy
            owner = getattr(module, owner_name, None) if owner_name else module
            original = getattr(owner, attribute, None)
            if original is None and name not in self._optional:
                raise moved(f"the installed version of {name}", path)
            if original is not None and not any(m[0] is owner and m[3] is original for m in self._made):
                setattr(owner, attribute, replacement := change(original))
                self._made.append((owner, attribute, original, replacement))

    def _imported(self, name: str, module: ModuleType) -> None:
        with self._lock:
            if self._holders:
                self._change(name, module)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = sys.meta_path
        if name not in self._table or self not in finders:
            return None
        for finder in finders[finders.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = _Loader(spec, self._imported)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, then: Callable[[str, ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._then = then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._then(self._spec.name, module)
