"""A model in any language, and the ways to read one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posterity.api.features import LazyMethod, feature
from posterity.api.problem import DATA_OPTIONS, Problem, bind
from posterity.api.settings import SAMPLERS, Settings, settings_from
from posterity.errors import ModelError, Source, UsageError
from posterity.files.text import read_source
from posterity.languages.axes import Axes, program_axes
from posterity.languages.definition import Definition

if TYPE_CHECKING:
    from posterity.api.fit import Fit

TEXT_LANGUAGES = ("stan", "bugs")
LANGUAGES = (*TEXT_LANGUAGES, "python")
SUFFIXES = {".stan": "stan", ".py": "python"}
NOT_MODELS = (".json", ".csv", ".tsv", ".xlsx", ".nc")


class Model:
    """A model that has been read and checked. `priors` are the statements that have replaced its own."""

    def __init__(self, definition: Definition, source: Source | None = None, name: str | None = None):
        self.definition = definition
        self.source = source
        self.name = name or (Path(source.name).stem if source else "model")
        self.priors: tuple[str, ...] = ()

    fit = LazyMethod("fitting")
    density = LazyMethod("density")
    optimize = LazyMethod("classic.optimize")
    evidence = LazyMethod("evidence")
    graph = LazyMethod("graph")

    @property
    def language(self) -> str:
        return self.definition.language

    @cached_property
    def axes(self) -> Axes:
        """Empty for a model that has to be run on data before its arrays are known."""
        definition: Any = self.definition
        return program_axes(definition.program) if self.language == "stan" else getattr(definition, "axes", Axes)()

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A worker reads the text once, however many tasks bring it, and so keeps its compiled code.
        if self.language in TEXT_LANGUAGES:
            return _received, (json.dumps(self.record()),)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        needs = self.definition.needs()
        return f"<{self.language} model {self.name!r}, with data {', '.join(needs.required) or 'optional'}>"

    def with_priors(self, statements: str | Sequence[str]) -> Model:
        """This model with some priors replaced, by statements such as `slope ~ normal(0, 1)` in its own language."""
        given: tuple = tuple(statements) if isinstance(statements, list | tuple) else (statements,)
        if wrong := [statement for statement in given if not isinstance(statement, str)]:
            raise UsageError(f"a prior must be a statement such as 'slope ~ normal(0, 1)', but is {wrong[0]!r:.60}")
        definition: Any = self.definition
        for statement in given:
            if not hasattr(definition, "with_prior"):
                raise UsageError(f"a prior cannot be replaced in a {self.language} model", fix="edit the model")
            definition = definition.with_prior(statement)
        changed = Model(definition, self.source, self.name)
        changed.priors = self.priors + given
        return changed

    def prepare(self, data: Any = None, **options: Any) -> tuple[Problem, Settings]:
        """Bind the data and check the options. An option that is `None` keeps its default."""
        settings = settings_from(options, others=(*DATA_OPTIONS, "prior"))
        model = self.with_priors(options["prior"]) if options.get("prior") else self
        problem = bind(model, data, **{name: options.get(name) for name in DATA_OPTIONS})
        return problem, problem.numbered(settings)

    def solve(self, problem: Problem, settings: Settings) -> Fit:
        """The posterior by the chosen sampler, with nothing announced."""
        fit = feature(SAMPLERS[settings.sampler], "solve")(problem, settings)
        feature("undefined", "warn_of_undefined")(fit)
        return fit

    def record(self) -> dict[str, Any]:
        """Plain values from which `RecordedModel` reads the model again."""
        return {
            "language": self.language,
            "name": self.name,
            "file": self.source.name if self.source else None,
            "text": self.source.text if self.source else None,
            "includes": dict(getattr(self.definition, "includes", None) or {}),
            "priors": list(self.priors),
        }


class RecordedModel(Model):
    """A model from a saved fit or another process, whose text is read only when it is needed."""

    def __init__(self, record: Mapping[str, Any]):
        self._record = dict(record)
        self.source = Source(record["file"], record["text"]) if record["text"] is not None else None
        self.name = record["name"]
        self.priors = tuple(record["priors"])

    @property
    def language(self) -> str:
        return self._record["language"]

    @cached_property
    def definition(self) -> Definition:  # type: ignore[override]
        if self.language not in TEXT_LANGUAGES or self.source is None:
            fix = "give the model again, with --model or with posterity.open(path, model=...)"
            raise UsageError("this fit is of a Python model, and saved Python is never run", fix=fix)
        extras = {"includes": self._record["includes"]} if self.language == "stan" else {}
        return _read(self.source, self.language, **extras).with_priors(self.priors).definition

    def record(self) -> dict[str, Any]:
        return self._record


@lru_cache(maxsize=8)
def _received(record: str) -> Model:
    return RecordedModel(json.loads(record))


def _read(source: Source, language: str, **extras: Any) -> Model:
    return Model(import_module(f"posterity.languages.{language}").read(source, **extras), source)


def load(path: str | os.PathLike, language: str | None = None) -> Model:
    """Read a model: Stan if the file ends in `.stan`, Python if in `.py`, and otherwise BUGS."""
    if isinstance(path, str) and "\n" in path:
        raise UsageError("load takes the path of a file", fix="give text to posterity.stan or posterity.bugs")
    path = Path(path)
    if language is None and path.suffix.lower() in NOT_MODELS:
        raise UsageError(f"{path} is not a model", fix="give the model first and its data after it (compare: --data)")
    language = (language or SUFFIXES.get(path.suffix.lower(), "bugs")).lower().replace("jags", "bugs")
    if language not in LANGUAGES:
        raise UsageError(f"there is no language {language!r}", fix=f"choose from {', '.join(LANGUAGES)}")
    if language == "python":
        return feature("python_models", "load")(path)
    source = read_source(path)
    if not source.text.strip():
        raise UsageError(f"{path} is empty")
    try:
        return _read(source, language)
    except ModelError as error:
        if language == "bugs" and re.search(r"\bparameters\s*{", source.text):
            raise ModelError(error.message, error.span, "this looks like Stan", "add --language stan") from None
        if (
            language == "stan"
            and "parameters" not in source.text
            and re.search(r"~\s*d(norm|bern|bin|pois)\(", source.text)
        ):
            raise ModelError(error.message, error.span, "this looks like BUGS", "add --language bugs") from None
        raise


def stan(text: str) -> Model:
    """Read a model from Stan text."""
    return _read(_as_source("model.stan", text), "stan")


def bugs(text: str) -> Model:
    """Read a model from BUGS or JAGS text."""
    return _read(_as_source("model.bug", text), "bugs")


def _as_source(name: str, text: object) -> Source:
    if not isinstance(text, str) or re.fullmatch(r"[^{};\n]+\.\w+", text):
        raise UsageError(f"{text!r:.60} is not the text of a model", fix="give the path of a file to posterity.load")
    return Source(name, text)
