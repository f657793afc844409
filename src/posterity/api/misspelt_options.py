"""What to tell a user who gives an option that does not exist, often one that another tool has."""

from collections.abc import Collection

from posterity.errors import UsageError
from posterity.wording import did_you_mean

# Our options, by the names that they have in Stan's interfaces, JAGS's and PyMC.
ELSEWHERE = {
    "draws": "iter iter_sampling num_samples samples n_iter iterations",
    "warmup": "iter_warmup num_warmup tune burnin burn_in n_burnin n_adapt adapt",
    "chains": "num_chains n_chains",
    "thin": "n_thin",
    "seed": "random_seed rng_seed",
    "cores": "parallel_chains threads num_threads jobs",
    "inits": "init initvals",
    "monitor": "pars var_names variable_names parameters_to_save",
    "target_accept": "adapt_delta delta",
    "max_depth": "max_treedepth",
    "out": "o output output_file",
    "sampler": "algorithm",
}


def no_such_option(given: str, known: Collection[str]) -> UsageError:
    """`known` is spelt as the caller's users spell it: `until_ess`, or `--until-ess`."""

    def bare(option: str) -> str:
        return option.lstrip("-").lower().replace("-", "_").replace(".", "_")

    dashes = "--" if given.startswith("-") else ""
    names = [bare(option) for option in known]
    if ours := next((name for name in names if bare(given) in ELSEWHERE.get(name, "").split()), None):
        fix = f"use '{ours}'" + (", which does not count the warm-up" if ours == "draws" else "")
    else:
        otherwise = "--help lists the options" if dashes else f'give data in a mapping, as {{"{given}": ...}}'
        fix = did_you_mean(bare(given), names) or otherwise
    if dashes:
        fix = fix.replace(" '", " '--").replace("_", "-")
    return UsageError(f"there is no option called {given!r}", fix=fix)
