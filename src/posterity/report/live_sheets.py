"""Spreadsheets that redo an analysis in formulas, so that a changed prior or observation changes the posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from posterity.files.workbook import Cell, Chart, Sheet, column_name, headings
from posterity.inference.classic.marginals import PROBABILITY, Beta

SPARE_ROWS = 20  # For the student's own observations.
CURVE_POINTS = 200
BISECTIONS = 32
HINT = "Change any yellow cell, or add observations below the last one, and the rest follows."


def _input(value: float | None) -> Cell:
    return Cell(value, style="input")


def _figure(value: Any, formula: str) -> Cell:
    return Cell(float(value), formula, "figure")


@np.errstate(all="ignore")
def beta_sheets(label: str, prior: Beta, heads: NDArray, tosses: NDArray, edges: NDArray) -> list[Sheet]:
    """The conjugate update toss by toss, the curves, the masses of the bins between `edges`, and the HDI."""
    first, last = 5, 4 + len(heads) + SPARE_ROWS
    padded = [np.append(column, np.zeros(SPARE_ROWS)) for column in (heads, tosses - heads)]
    a, b = prior.a + np.cumsum(padded[0]), prior.b + np.cumsum(padded[1])
    ways = special.gammaln(sum(padded) + 1) - special.gammaln(padded[0] + 1) - special.gammaln(padded[1] + 1)
    steps: list[list[Any]] = [
        headings("Row", "Heads", "Tosses", "a", "b", "Mean", "Log of ways"),
        ["Prior", None, None, Cell(prior.a, "B4"), Cell(prior.b, "B5"), _figure(prior.moments()[0], "H4/(H4+I4)")],
    ]
    for at, row in enumerate(range(first, last + 1)):
        count = f'IF(G{row}="",1,G{row})'
        steps.append(
            [
                at + 1,
                *(_input(column[at] if at < len(heads) else None) for column in (heads, tosses)),
                Cell(a[at], f"H{row - 1}+N(F{row})"),
                Cell(b[at], f'I{row - 1}+IF(F{row}="",0,IF(F{row}>{count},NA(),{count}-F{row}))'),
                _figure(a[at] / (a[at] + b[at]), f"H{row}/(H{row}+I{row})"),
                Cell(ways[at], f'IF(F{row}="",0,GAMMALN({count}+1)-GAMMALN(F{row}+1)-GAMMALN({count}-F{row}+1))'),
            ]
        )
    posterior = Beta(a[-1], b[-1])
    results = _beta_results(prior, posterior, ways.sum(), first, last)
    pairs: Any = zip_longest(results, steps, fillvalue=[])
    rows: list[Any] = [[Cell(f"The chance {label}, under a Beta prior", style="title")], [HINT]]
    rows += [[*left, *[None] * (4 - len(left)), *right] for left, right in pairs]
    end = CURVE_POINTS + 1
    series = [
        (name, f"Curves!$A$2:$A${end}", f"Curves!${column}$2:${column}${end}")
        for name, column in zip(("Prior", "Likelihood", "Posterior"), "BCD", strict=True)
    ]
    chart = Chart(f"A{len(results) + 4}", "Prior, likelihood and posterior", "Chance of heads", series)
    main = Sheet("Beta", rows, (34, 14, 12, 6, 7, 8, 8, 9, 9, 10, 12), [chart], f"F{first}:G{last}")
    return [main, _curves(prior, posterior), _bins(prior, posterior, edges), _interval(posterior)]


def _beta_results(prior: Beta, posterior: Beta, log_ways: float, first: int, last: int) -> list[list[Any]]:
    heads, tails = posterior.a - prior.a, posterior.b - prior.b
    log_ratio = special.betaln(posterior.a, posterior.b) - special.betaln(prior.a, prior.b)
    ratio = "GAMMALN(B8)+GAMMALN(B9)-GAMMALN(B8+B9)-GAMMALN(B4)-GAMMALN(B5)+GAMMALN(B4+B5)"
    (mean, sd), (low, high) = posterior.moments(), posterior.hdi()
    return [
        headings("Quantity", "Value"),
        ["Prior a", _input(prior.a)],
        ["Prior b", _input(prior.b)],
        ["Heads", Cell(heads, "B8-B4")],
        ["Tails", Cell(tails, "B9-B5")],
        ["Posterior a", Cell(posterior.a, f"H{last}")],
        ["Posterior b", Cell(posterior.b, f"I{last}")],
        ["Posterior mean", _figure(mean, "B8/(B8+B9)")],
        ["Posterior sd", _figure(sd, "SQRT(B8*B9/(B8+B9+1))/(B8+B9)")],
        ["95% HDI, from", _figure(low, "Interval!B2")],
        ["95% HDI, to", _figure(high, "Interval!C2")],
        ["Probability above 0.5", _figure(1 - posterior.cdf(0.5), "1-BETA.DIST(0.5,B8,B9,TRUE)")],
        ["Maximum likelihood estimate", _figure(np.divide(heads, heads + tails), 'IF(B6+B7>0,B6/(B6+B7),"")')],
        ["Log evidence", _figure(log_ratio + log_ways, f"{ratio}+SUM(K{first}:K{last})")],
        [
            "Bayes factor against 0.5",
            _figure(np.exp(log_ratio + (heads + tails) * np.log(2)), f"EXP({ratio}+(B6+B7)*LN(2))"),
        ],
    ]


def _curves(prior: Beta, posterior: Beta) -> Sheet:
    chances = (np.arange(CURVE_POINTS) + 0.5) / CURVE_POINTS
    likelihood = Beta(posterior.a - prior.a + 1, posterior.b - prior.b + 1)
    laws = {"Beta!$B$4,Beta!$B$5": prior, "Beta!$B$6+1,Beta!$B$7+1": likelihood, "Beta!$B$8,Beta!$B$9": posterior}
    rows: list[list[Any]] = [headings("Chance", "Prior", "Likelihood (area 1)", "Posterior")]
    for row, chance in enumerate(chances, 2):
        rows.append([chance, *(_figure(law.pdf(chance), f"BETA.DIST(A{row},{ab},FALSE)") for ab, law in laws.items())])
    return Sheet("Curves", rows, (10, 12, 18, 12))


def _bins(prior: Beta, posterior: Beta, edges: NDArray) -> Sheet:
    laws = {"Beta!$B$4,Beta!$B$5": prior, "Beta!$B$8,Beta!$B$9": posterior}
    rows: list[list[Any]] = [headings("From", "To", "Prior mass", "Posterior mass")]
    for row, (low, high) in enumerate(zip(edges, edges[1:], strict=False), 2):
        formulas = (f"BETA.DIST(B{row},{ab},TRUE)-BETA.DIST(A{row},{ab},TRUE)" for ab in laws)
        rows.append([low, high, *map(_figure, (law.cdf(high) - law.cdf(low) for law in laws.values()), formulas)])
    return Sheet("Bins", rows, (10, 10, 14, 14))


def _interval(posterior: Beta) -> Sheet:
    """Bisection for the mass below the HDI. The HDI is the shortest of its interval and the two at the ends."""
    spare, first, last = round(1 - PROBABILITY, 12), 7, 6 + BISECTIONS
    hdi = posterior.hdi()

    def interval(tail: float, formula: str, row: int) -> list[Cell]:
        low, high = posterior.quantile(tail), posterior.quantile(min(tail + PROBABILITY, 1))
        return [
            Cell(tail, formula),
            _figure(low, f"IF(A{row}<=0,0,BETA.INV(A{row},Beta!$B$8,Beta!$B$9))"),
            _figure(high, f"IF(A{row}>={spare},1,BETA.INV(A{row}+{PROBABILITY},Beta!$B$8,Beta!$B$9))"),
            _figure(high - low, f"C{row}-B{row}"),
        ]

    search, tail, formula = [], spare / 2, f"{spare}/2"
    for row in range(first, last + 1):
        cells = interval(tail, formula, row)
        rise = float(np.sign(np.nan_to_num(posterior.pdf(cells[2].value) - posterior.pdf(cells[1].value))))
        densities = [f"BETA.DIST({column}{row},Beta!$B$8,Beta!$B$9,FALSE)" for column in "CB"]
        search.append([*cells, Cell(rise, f"IFERROR(SIGN(ROUND({densities[0]}-{densities[1]},12)),0)")])
        tail, formula = tail + rise * spare / 2 ** (row - first + 2), f"A{row}+E{row}*{spare}/2^{row - first + 2}"
    best = "IF(D3<=MIN(D4:D5)+1E-12,{0}3,IF(D4<=D5,{0}4,{0}5))"
    rows: list[list[Any]] = [
        headings("Mass below", "From", "To", "Width", "Move"),
        ["Shortest", _figure(hdi[0], best.format("B")), _figure(hdi[1], best.format("C"))],
        interval(search[-1][0].value, f"A{last}", 3),  # type: ignore[arg-type]
        interval(0, "0", 4),
        interval(spare, str(spare), 5),
        ["Each row below halves the search for the interval whose ends have equal density."],
    ]
    return Sheet("Interval", rows + search, (12,) * 5)


@dataclass(frozen=True)
class Likelihood:
    """A distribution as a spreadsheet spells it. `slots` name the observation and then the arguments."""

    slots: tuple[str, ...]
    formula: str
    density: Callable[..., NDArray]


LIKELIHOODS = {
    "binomial": Likelihood(("Heads", "Tosses", "Chance of heads"), "BINOM.DIST({0},{1},{2},FALSE)", stats.binom.pmf),
    "poisson": Likelihood(("Count", "Rate"), "POISSON.DIST({0},{1},FALSE)", stats.poisson.pmf),
    "normal": Likelihood(("Value", "Mean", "Sd"), "NORM.DIST({0},{1},{2},FALSE)", stats.norm.pdf),
    "exponential": Likelihood(("Value", "Rate"), "EXPON.DIST({0},{1},FALSE)", lambda y, rate: rate * np.exp(-rate * y)),
}


@np.errstate(all="ignore")
def grid_sheet(
    label: str, values: NDArray, prior: NDArray, likelihood: Likelihood, slots: Sequence[NDArray]
) -> Sheet | None:
    """Bayes' rule row by row. A slot is a column with a number for each observation, or a row along `values`."""
    by_row = [at for at, slot in enumerate(slots) if slot.ndim == 2]
    own = [at for at, slot in enumerate(slots) if slot.ndim == 1 and not np.allclose(slot, values, rtol=1e-12, atol=0)]
    count, left = len(slots[0]), len(by_row) + 2
    columns = [column_name(left + at) for at in range(len(values))]
    top, prior_row = 24, 26 + len(own)
    start, end = prior_row + 3, prior_row + 3 + count + SPARE_ROWS

    def across(row: int, column: str | None = None) -> str:
        return f"{column}${row}" if column else f"${columns[0]}${row}:${columns[-1]}${row}"

    def density(row: int, column: str | None = None) -> str:
        def reference(at: int) -> str:
            if at in by_row:
                cell = f"${column_name(1 + by_row.index(at))}{row}"
                return (
                    f'IF({cell}="",{cell[: -len(str(row))]}${start + 1},{cell})' if at and row > start + count else cell
                )
            return across(top + 2 + own.index(at) if at in own else top + 1, column)

        return likelihood.formula.format(*map(reference, range(len(slots))))

    def labelled(name: str, cells: Any) -> list[Any]:
        return [name, *[None] * (left - 1), *cells]

    masses, chances, total = prior / prior.sum(), [], column_name(left - 1)
    shares = (
        _figure(mass, f"{column}{prior_row}/SUM({across(prior_row)})")
        for column, mass in zip(columns, masses, strict=True)
    )
    steps = [labelled("Prior", shares)]
    for at, (row, densities) in enumerate(zip_longest(range(start + 1, end + 1), likelihood.density(*slots))):
        chance = 1.0 if densities is None else masses @ densities
        masses = masses if densities is None else masses * densities / chance
        chances.append(chance)
        steps.append(
            [
                at + 1,
                *(_input(slots[slot][at, 0] if at < count else None) for slot in by_row),
                _figure(chance, f'IF($B{row}="",1,SUMPRODUCT({across(row - 1)},{density(row)}))'),
                *(
                    _figure(mass, f'{column}{row - 1}*IF($B{row}="",1,{density(row, column)}/${total}{row})')
                    for column, mass in zip(columns, masses, strict=True)
                ),
            ]
        )
    if not np.isfinite(masses).all():  # A spreadsheet has no logs to fall back on.
        return None
    mean, spread = masses @ values, np.sqrt(masses @ (values - masses @ values) ** 2)
    rows: list[list[Any]] = [
        [Cell(f"A grid of {len(values)} values of {label}, updated row by row", style="title")],
        [HINT],
        ["Posterior mean", _figure(mean, f"SUMPRODUCT({across(top + 1)},{across(end)})")],
        ["Posterior sd", _figure(spread, f"SQRT(SUMPRODUCT(({across(top + 1)}-B3)^2,{across(end)}))")],
        ["Log evidence", _figure(np.log(chances).sum(), f"SUMPRODUCT(LN({total}{start + 1}:{total}{end}))")],
        *[[]] * (top - 5),
        labelled(label, map(_input, values)),
        *(labelled(likelihood.slots[at], map(_input, slots[at])) for at in own),
        labelled("Prior weight", map(_input, prior)),
        labelled("Posterior", map(_figure, masses, (f"{column}{end}" for column in columns))),
        headings("Row", *(likelihood.slots[at] for at in by_row), "Its probability", *["Posterior"] * len(values)),
        *steps,
    ]
    series = [
        (name, f"Grid!{across(top + 1)}", f"Grid!{across(row)}") for name, row in (("Prior", start), ("Posterior", end))
    ]
    return Sheet(
        "Grid", rows, (18, *[13] * (left - 1)), [Chart("A7", "Prior and posterior", "Value", series, bars=True)]
    )
