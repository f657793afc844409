"""Every distribution: its deviance and its draws against JAGS's."""

import numpy as np
import pytest

from posterity.languages.bugs.families import FAMILIES
from tests.languages.bugs.models import forward, jags

DATA = {
    "w": [1, 2, 5],
    "m": [0.5, -1],
    "s": [1.5, 0.7],
    "S": [[2, 0.5], [0.5, 1]],
    "Q": [[-1, 1], [0.5, -0.5]],
    "z": [2, 0, 3],
}
MATRIX = [[1.5, -0.3], [-0.3, 0.8]]
LAWS = {
    "dnorm(1, 4)": 0.3, "dlnorm(1, 4)": 2, "dt(1, 4, 7)": 0.3, "dnt(1, 4, 7)": 0.3, "dlogis(1, 4)": 0.3,
    "ddexp(1, 4)": 0.3, "dunif(-1, 4)": 0.3, "dbeta(2, 4)": 0.3, "dgamma(2, 4)": 0.3, "dexp(4)": 0.3,
    "dchisq(3)": 0.3, "dnchisqr(3, 2)": 0.3, "df(3, 14)": 0.3, "dweib(2, 4)": 0.3, "dgen.gamma(2, 4, 1.5)": 0.3,
    "dpar(7, 0.2)": 0.3, "dbern(0.3)": 1, "dbinom(0.3, 7)": 3, "dpois(2.5)": 3, "dnegbin(0.3, 2.5)": 3, "dcat(w)": 2,
    "dhyper(5, 4, 6, 2)": 3, "dmnorm(m, S)": [0.2, 1], "dmnorm.vcov(m, S)": [0.2, 1], "dmt(m, S, 7)": [0.2, 1],
    "dwish(S, 4)": MATRIX, "ddirch(w)": [0.2, 0.3, 0.5], "ddirch(z)": [0.4, 0, 0.6], "dmulti(w, 6)": [1, 2, 3],
    "dsample(w, 2)": [1, 0, 1], "dscaled.gamma(2, 3)": 0.3, "dscaled.wishart(s, 3)": MATRIX,
    "dordered.logit(1.5, w)": 2, "dordered.probit(1.5, w)": 2, "dbetabin(2, 3, 7)": 3, "dnormmix(m, s, w[2:3])": 0.3,
    "dpick(0.3, 2, 5)": 5, "dmstate(1, 0.7, Q)": 2,
    "dnorm(1, 4) T(0, 1.2)": 0.3, "dgamma(2, 4) T(, 0.5)": 0.3, "dpois(2.5) T(2, 4)": 2, "dbin(0.3, 7) T(3, )": 3,
    "dweib(2, 4) T(0.2, )": 0.3, "dt(1, 4, 7) I(0, )": 0.3, "dpois(0)": 0, "dbin(0.3, 0)": 0, "dbern(0)": 0,
}  # fmt: skip
# JAGS leaves constants out of the first. Its density for the second is not that of its own draws, which ours is.
OTHER_DENSITY = ("dscaled.wishart", "dsample")


def test_every_distribution_is_tried():
    tried = {FAMILIES[law.partition("(")[0]] for law in LAWS}
    assert {name for name, family in FAMILIES.items() if family.entry and family not in tried} == {"dinterval"}


@pytest.mark.parametrize("law", [law for law in LAWS if not law.startswith(OTHER_DENSITY)])
def test_deviance_is_that_of_jags(law):
    # JAGS only monitors a model with something to update.
    right = jags(f"y ~ {law}; x ~ dnorm(0, 1)", ["deviance"], y=LAWS[law], **DATA)["deviance"][0]
    assert forward(f"y ~ {law}", y=LAWS[law], **DATA)["deviance"][0] == pytest.approx(right, rel=1e-5, abs=1e-9)


def test_draws_are_distributed_as_those_of_jags():
    count, text = 2000, "\n".join(f"y{number} ~ {law}" for number, law in enumerate(LAWS))
    theirs, ours = jags(text, [f"y{n}" for n in range(len(LAWS))], count, **DATA), forward(text, count, **DATA)
    wrong = []
    for number, law in enumerate(LAWS):
        columns = [values for label, values in theirs.items() if label.partition("[")[0] == f"y{number}"]
        for right, found in zip(columns, ours[f"y{number}"].reshape(count, -1, order="F").T, strict=True):
            points = np.quantile(right, [0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
            # Five standard errors of a difference of two shares.
            if np.abs((found <= points).mean(axis=1) - (right <= points).mean(axis=1)).max() > 5 * (0.5 / count) ** 0.5:
                wrong.append(law)
    assert not wrong
