"""The coin of the built-in example, in each language."""

import pytest

import posterity
from posterity.cli.example import EXAMPLES


@pytest.fixture(scope="session")
def coins():
    return {name: posterity.load(EXAMPLES / "coin" / name) for name in ("coin.stan", "coin.bug", "coin.py", "logit.py")}


@pytest.fixture(scope="session")
def fit_coin(coins):
    """Fit the tosses, which by default are four heads in ten."""

    def fit(name="coin.stan", tosses=(0, 1, 0, 0, 1, 1, 0, 0, 1, 0), **options):
        sizes = {} if name.endswith(".py") else {"N": len(tosses)}
        return coins[name].fit({"toss": list(tosses), **sizes}, seed=1, **options)

    return fit
