"""The state of the Python objects that a loop can reach. A round that changes it differs from the next round."""

import random
from collections import deque
from collections.abc import Collection, Iterator
from types import BuiltinMethodType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from posterity.languages.python.frames import closure_of, names_in
from posterity.languages.python.values import Traced

PLAIN = (int, float, str, bytes, type(None), np.generic, Traced, ModuleType, type)


class HiddenState:
    """Of what the names `read` lead to. The loop's own names, `assigned`, are carried from round to round anyway."""

    def __init__(self, frame: FrameType, read: Collection[str], assigned: Collection[str]):
        self.namespace, self.assigned = frame.f_globals, assigned
        self.before: dict[int, tuple[Any, Any]] = {}
        scope = frame.f_globals | dict(frame.f_locals)
        # As in np.random.normal(), whose generator no name leads to.
        self.opaque = "random" in read and "random" not in frame.f_code.co_varnames + frame.f_code.co_cellvars
        waiting = [scope[name] for name in read if name in scope and name not in assigned]
        while waiting:
            value = waiting.pop()
            if isinstance(value, PLAIN) or id(value) in self.before:
                continue
            if isinstance(value, Iterator | random.Random) or type(value).__module__.startswith("numpy.random"):
                self.opaque = True
            contents = self._contents(value)
            self.before[id(value)] = value, contents
            waiting += contents if isinstance(contents, list) else []

    def _contents(self, value: Any) -> list | bytes:
        if isinstance(value, np.ndarray):
            return value.tobytes()
        if isinstance(value, list | tuple | set | deque):
            return list(value)
        if isinstance(value, dict):
            return list(value.values())
        if isinstance(value, MethodType | BuiltinMethodType):
            return [value.__self__]
        if isinstance(value, FunctionType):
            names = names_in(value.__code__) if value.__globals__ is self.namespace else set()
            self.opaque |= "random" in names
            cells = [held for name, held in closure_of(value).items() if name not in self.assigned]
            return [*cells, value.__defaults__, *map(self.namespace.get, sorted(names))]
        return list(getattr(value, "__dict__", {}).values())

    @property
    def may_have_changed(self) -> bool:
        return self.opaque or not all(_same(self._contents(value), old) for value, old in self.before.values())


def _same(now: list | bytes, before: list | bytes) -> bool:
    return now == before if isinstance(now, bytes) else list(map(id, now)) == list(map(id, before))
