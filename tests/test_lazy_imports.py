"""What is imported by its name in a string, on first use, exists. Neither ruff nor mypy can see that."""

import re
from pathlib import Path

import posterity
from posterity.api.features import feature
from posterity.api.sampling import BEFORE_NUTS
from posterity.api.saving.storage import WRITERS
from posterity.api.settings import SAMPLERS

SOURCE = "".join(path.read_text("utf-8") for path in Path(posterity.__file__).parent.rglob("*.py"))


def test_every_feature_and_method_exists():
    features = re.findall(r'feature\(\s*"([\w.]+)",\s*"(\w+)"', SOURCE)
    methods = re.findall(r'(\w+) = \w*Method\("([\w.]+)"\)', SOURCE)
    assert features and methods
    features += [(module, name) for name, module in methods]
    for modules, name in ((SAMPLERS.values(), "solve"), (BEFORE_NUTS, "attempt"), (WRITERS.values(), "save")):
        features += [(module, name) for module in modules]
    assert all(callable(feature(module, name)) for module, name in features)


def test_every_public_name_exists():
    assert [name for name in dir(posterity) if not hasattr(posterity, name)] == []
