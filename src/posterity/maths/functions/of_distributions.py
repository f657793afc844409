"""Functions that the distributions define: quantiles, and those of hidden Markov and diffusion models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import empty
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import Cell
from posterity.maths.distributions import DISTRIBUTIONS, sequences, wiener
from posterity.maths.distributions.batches import Argument, Batch, Slot
from posterity.maths.distributions.family import Distribution
from posterity.maths.distributions.laws import add_log_terms
from posterity.maths.distributions.tails import quantile
from posterity.maths.domains import PROBABILITY
from posterity.maths.elementary import log, log1p


def _quantiles(row: Distribution, probability: Any, *operands: Any) -> Any:
    slot = Slot(Argument(probability), "probability")
    batch = Batch(row, f"the quantile function of {row.name}", [Argument(operand) for operand in operands], [slot])
    results = empty(batch.shape)
    for member in batch.members():
        p = PROBABILITY(batch.subject(slot, member.indices, True, False), slot.member(member.indices))
        results[member.indices] = quantile(row, member.arguments, log(p), log1p(-p))
    return results if batch.shape else results.at()


def _of_hidden_markov_model(formula: Callable[..., Any], *operands: Any) -> Any:
    batch = Batch(sequences.HMM_LATENT, formula.__name__, [Argument(operand) for operand in operands], [])
    (result,) = [formula(*member.arguments) for member in batch.members()]
    return result


def _wiener_tail(name: str, upper: bool, value: Any, *operands: Any) -> Value:
    """A last argument beyond the row's is Stan's tolerance for derivatives, which fixed rules have no use for."""
    row = wiener.ENTRIES["wiener" if len(operands) < 7 else "wiener_full"]
    row, result = replace(row, log_density=partial(wiener.log_tail, upper)), Cell(0.0)
    arguments = [Argument(operand) for operand in operands[: len(row.parameters)]]
    add_log_terms(row, "log_density", Argument(value), arguments, None, None, name, result.add, strict=True)
    return result.value


ENTRIES: dict[str, Callable[..., Any]] = {
    **{f"{name}_quantile": partial(_quantiles, row) for name, row in DISTRIBUTIONS.items() if row.log_tails},
    "student_t_qf": partial(_quantiles, DISTRIBUTIONS["student_t"]),
    "inv_inc_beta": lambda a, b, p: _quantiles(DISTRIBUTIONS["beta"], p, a, b),
    "hmm_marginal": partial(_of_hidden_markov_model, sequences.hmm_marginal),
    "hmm_hidden_state_prob": partial(_of_hidden_markov_model, sequences.hmm_hidden_state_prob),
    "wiener_lcdf_unnorm": partial(_wiener_tail, "wiener_lcdf_unnorm", False),
    "wiener_lccdf_unnorm": partial(_wiener_tail, "wiener_lccdf_unnorm", True),
}
