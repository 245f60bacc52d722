import operator

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jstat import Status, montecarlo
from tests.contract.case import Case, Units
from tests.contract.cases.summaries import missing, scaled

_ROWS = {
    "weights": "It resamples the rows of any function, which need not take weights.",
    "memory": "It refits once for each row or resample, and a chunk of those is in memory.",
}
_DRAWS = "A key gives other random draws when 64-bit mode is off."


def _case(name, call, read, factor, numbers, **exempt):
    return Case(
        f"montecarlo.{name}",
        call,
        lambda rng, n: {"y": rng.lognormal(size=n) - 1},
        missing("y"),
        Status.NON_FINITE,
        (Units(scaled(1e-200, "y"), operator.attrgetter(read), factor),),
        lambda result: ravel_pytree(numbers(result))[0],
        exempt=_ROWS | exempt,
    )


CASES = {
    "bootstrap": _case(
        "bootstrap",
        lambda data, **options: montecarlo.bootstrap(
            jnp.mean, data["y"], key=jax.random.key(0), resamples=9, interval="bca", **options
        ),
        "stderr",
        1e-200,
        lambda found: [found.params, found.stderr, found.bias, found.conf_int(0.5)],
        modes=_DRAWS,
    ),
    "jackknife": _case(
        "jackknife",
        lambda data, **options: montecarlo.jackknife(jnp.mean, data["y"], **options),
        "stderr",
        1e-200,
        lambda found: [found.params, found.stderr, found.values],
    ),
    "permutation_test": _case(
        "permutation_test",
        lambda data, **options: montecarlo.permutation_test(
            jnp.sum, data["y"], key=jax.random.key(0), permutations=9, flip=True, **options
        ),
        "pvalue",
        1,
        lambda test: [test.statistic, test.pvalue],
        derivatives="The p-value is a count.",
        modes=_DRAWS,
    ),
}
