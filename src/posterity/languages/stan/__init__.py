"""The Stan language: text to a checked `Program`."""

from posterity.languages.stan.definition import StanDefinition, read

__all__ = ["StanDefinition", "read"]
