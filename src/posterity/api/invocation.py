"""The command line that is being carried out, which a fit records so that its report can say how to repeat it."""

from contextvars import ContextVar

COMMAND: ContextVar[tuple[str, ...]] = ContextVar("command", default=())
