"""The BUGS language, as JAGS reads it and with the spellings of WinBUGS and OpenBUGS."""

from posterity.languages.bugs.definition import read

__all__ = ["read"]
