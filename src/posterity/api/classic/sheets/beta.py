"""The sheets of a coin under a Beta prior."""

from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from posterity.api.classic.sheets.cells import HINT, SPARE_ROWS, entry, figure
from posterity.files.workbook import Cell, Chart, Sheet, headings
from posterity.inference.classic.marginals import PROBABILITY, Beta

CURVE_POINTS = 200
BISECTIONS = 32
# The main sheet has the results in columns A to D, and the tosses beside them from this row on.
RESULT_COLUMNS, FIRST_TOSS = 4, 5
WIDTHS = (34, 14, 12, 6, 7, 8, 8, 9, 9, 10, 12)
# Where the other sheets find the two shapes of each law.
PRIOR, LIKELIHOOD, POSTERIOR = "Beta!$B$4,Beta!$B$5", "Beta!$B$6+1,Beta!$B$7+1", "Beta!$B$8,Beta!$B$9"


@np.errstate(all="ignore")
def beta_sheets(label: str, prior: Beta, heads: NDArray, tosses: NDArray, edges: NDArray) -> list[Sheet]:
    """The conjugate update toss by toss, the curves, the masses of the bins between `edges`, and the HDI."""
    steps, posterior, log_ways = _tosses(prior, heads, tosses)
    last = FIRST_TOSS + len(heads) + SPARE_ROWS - 1
    results = _results(prior, posterior, log_ways, last)
    rows: list[Any] = [[Cell(f"The chance {label}, under a Beta prior", style="title")], [HINT]]
    for left, right in zip_longest(results, steps, fillvalue=()):
        rows.append([*left, *[None] * (RESULT_COLUMNS - len(left)), *right])
    main = Sheet("Beta", rows, WIDTHS, [_chart(f"A{len(results) + 4}")], f"F{FIRST_TOSS}:G{last}")
    return [main, _curves(prior, posterior), _bins(prior, posterior, edges), _interval(posterior)]


def _tosses(prior: Beta, heads: NDArray, tosses: NDArray) -> tuple[list[list[Any]], Beta, float]:
    """Columns E to K, the posterior in which they end, and the log of the number of ways to order the tosses."""
    rows: list[list[Any]] = [
        headings("Row", "Heads", "Tosses", "a", "b", "Mean", "Log of ways"),
        ["Prior", None, None, Cell(prior.a, "B4"), Cell(prior.b, "B5"), figure(prior.moments()[0], "H4/(H4+I4)")],
    ]
    won, lost = (np.append(column, np.zeros(SPARE_ROWS)) for column in (heads, tosses - heads))
    a, b = prior.a + np.cumsum(won), prior.b + np.cumsum(lost)
    ways = special.gammaln(won + lost + 1) - special.gammaln(won + 1) - special.gammaln(lost + 1)
    for at in range(len(won)):
        row = FIRST_TOSS + at
        count = f'IF(G{row}="",1,G{row})'
        rows.append(
            [
                at + 1,
                *(entry(column[at] if at < len(heads) else None) for column in (heads, tosses)),
                Cell(a[at], f"H{row - 1}+N(F{row})"),
                Cell(b[at], f'I{row - 1}+IF(F{row}="",0,IF(F{row}>{count},NA(),{count}-F{row}))'),
                figure(a[at] / (a[at] + b[at]), f"H{row}/(H{row}+I{row})"),
                Cell(ways[at], f'IF(F{row}="",0,GAMMALN({count}+1)-GAMMALN(F{row}+1)-GAMMALN({count}-F{row}+1))'),
            ]
        )
    return rows, Beta(a[-1], b[-1]), ways.sum()


def _chart(corner: str) -> Chart:
    end = CURVE_POINTS + 1
    series = [
        (name, f"Curves!$A$2:$A${end}", f"Curves!${column}$2:${column}${end}")
        for name, column in {"Prior": "B", "Likelihood": "C", "Posterior": "D"}.items()
    ]
    return Chart(corner, "Prior, likelihood and posterior", "Chance of heads", series)


def _results(prior: Beta, posterior: Beta, log_ways: float, last: int) -> list[list[Any]]:
    heads, tails = posterior.a - prior.a, posterior.b - prior.b
    log_ratio = special.betaln(posterior.a, posterior.b) - special.betaln(prior.a, prior.b)
    ratio = "GAMMALN(B8)+GAMMALN(B9)-GAMMALN(B8+B9)-GAMMALN(B4)-GAMMALN(B5)+GAMMALN(B4+B5)"
    (mean, sd), (low, high) = posterior.moments(), posterior.hdi()
    return [
        headings("Quantity", "Value"),
        ["Prior a", entry(prior.a)],
        ["Prior b", entry(prior.b)],
        ["Heads", Cell(heads, "B8-B4")],
        ["Tails", Cell(tails, "B9-B5")],
        ["Posterior a", Cell(posterior.a, f"H{last}")],
        ["Posterior b", Cell(posterior.b, f"I{last}")],
        ["Posterior mean", figure(mean, "B8/(B8+B9)")],
        ["Posterior sd", figure(sd, "SQRT(B8*B9/(B8+B9+1))/(B8+B9)")],
        ["95% HDI, from", figure(low, "Interval!B2")],
        ["95% HDI, to", figure(high, "Interval!C2")],
        ["Probability above 0.5", figure(1 - posterior.cdf(0.5), "1-BETA.DIST(0.5,B8,B9,TRUE)")],
        ["Maximum likelihood estimate", figure(np.divide(heads, heads + tails), 'IF(B6+B7>0,B6/(B6+B7),"")')],
        ["Log evidence", figure(log_ratio + log_ways, f"{ratio}+SUM(K{FIRST_TOSS}:K{last})")],
        [
            "Bayes factor against 0.5",
            figure(np.exp(log_ratio + (heads + tails) * np.log(2)), f"EXP({ratio}+(B6+B7)*LN(2))"),
        ],
    ]


def _curves(prior: Beta, posterior: Beta) -> Sheet:
    chances = (np.arange(CURVE_POINTS) + 0.5) / CURVE_POINTS
    likelihood = Beta(posterior.a - prior.a + 1, posterior.b - prior.b + 1)
    laws = {PRIOR: prior, LIKELIHOOD: likelihood, POSTERIOR: posterior}
    rows: list[list[Any]] = [headings("Chance", "Prior", "Likelihood (area 1)", "Posterior")]
    for row, chance in enumerate(chances, 2):
        densities = (figure(law.pdf(chance), f"BETA.DIST(A{row},{shapes},FALSE)") for shapes, law in laws.items())
        rows.append([chance, *densities])
    return Sheet("Curves", rows, (10, 12, 18, 12))


def _bins(prior: Beta, posterior: Beta, edges: NDArray) -> Sheet:
    laws = {PRIOR: prior, POSTERIOR: posterior}
    rows: list[list[Any]] = [headings("From", "To", "Prior mass", "Posterior mass")]
    for row, (low, high) in enumerate(pairwise(edges), 2):
        masses = (
            figure(law.cdf(high) - law.cdf(low), f"BETA.DIST(B{row},{shapes},TRUE)-BETA.DIST(A{row},{shapes},TRUE)")
            for shapes, law in laws.items()
        )
        rows.append([low, high, *masses])
    return Sheet("Bins", rows, (10, 10, 14, 14))


def _interval(posterior: Beta) -> Sheet:
    """Bisection for the mass below the HDI. The HDI is the shortest of its interval and the two at the ends."""
    spare, first, last = round(1 - PROBABILITY, 12), 7, 6 + BISECTIONS
    hdi = posterior.hdi()

    def interval(tail: float, formula: str, row: int) -> list[Cell]:
        low, high = posterior.quantile(tail), posterior.quantile(min(tail + PROBABILITY, 1))
        return [
            Cell(tail, formula),
            figure(low, f"IF(A{row}<=0,0,BETA.INV(A{row},{POSTERIOR}))"),
            figure(high, f"IF(A{row}>={spare},1,BETA.INV(A{row}+{PROBABILITY},{POSTERIOR}))"),
            figure(high - low, f"C{row}-B{row}"),
        ]

    search, tail, formula = [], spare / 2, f"{spare}/2"
    for row in range(first, last + 1):
        cells = interval(tail, formula, row)
        rise = float(np.sign(np.nan_to_num(posterior.pdf(cells[2].value) - posterior.pdf(cells[1].value))))
        densities = [f"BETA.DIST({column}{row},{POSTERIOR},FALSE)" for column in "CB"]
        search.append([*cells, Cell(rise, f"IFERROR(SIGN(ROUND({densities[0]}-{densities[1]},12)),0)")])
        halvings = row - first + 2
        tail, formula = tail + rise * spare / 2**halvings, f"A{row}+E{row}*{spare}/2^{halvings}"
    best = "IF(D3<=MIN(D4:D5)+1E-12,{0}3,IF(D4<=D5,{0}4,{0}5))"
    rows: list[list[Any]] = [
        headings("Mass below", "From", "To", "Width", "Move"),
        ["Shortest", figure(hdi[0], best.format("B")), figure(hdi[1], best.format("C"))],
        interval(search[-1][0].value, f"A{last}", 3),  # type: ignore[arg-type]
        interval(0, "0", 4),
        interval(spare, str(spare), 5),
        ["Each row below halves the search for the interval whose ends have equal density."],
    ]
    return Sheet("Interval", rows + search, (12,) * 5)
