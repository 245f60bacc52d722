"""Permutation tests."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import check_choice, float_dtype
from jstat.core.precision import eps
from jstat.core.program import call, trace
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.testing.sides import check_alternative, sided_pvalue
from jstat.montecarlo.replicate import check_replicates, replicate
from jstat.montecarlo.resampling.indices import shuffled
from jstat.montecarlo.resampling.rows import Resampler

_NO_STATISTIC = Fault(
    Status.NON_FINITE,
    "The statistic of the data is NaN or infinite. Call its function alone to find the cause.",
)
_COARSE = Fault(
    Status.DEGENERATE,
    "The statistic varies over the permutations by little more than its rounding error. Centre the "
    "data, or use float64.",
)


class PermutationTest(HypothesisTest):
    """A test against the statistics of B rearrangements.

    Attributes:
        null: Those statistics, `(B,)`. One that is NaN counts as extreme.
    """

    null: Array

    def _notes(self, level: float) -> list[str]:
        count, failed = len(self.null), int(jnp.isnan(self.null).sum())
        return [f"{count:,} permutations" + f", of which {failed:,} failed" * bool(failed)]


def permutation_test(
    statistic: Callable[..., Any],
    *data: ArrayLike,
    key: Array,
    permutations: int = 9999,
    alternative: str | None = None,
    flip: bool = False,
    check: bool = True,
) -> PermutationTest:
    """Test that the last array is unrelated to the others, by shuffling its rows.

    With b of B random permutations at least as extreme as the data, the p-value is (1 + b)/(1 + B),
    which never rejects more often than its size. It is a step function, so its derivative is 0.

    Args:
        statistic: Any function of the data that returns one number, or a test. A test is as
            extreme as its own p-value is small.
        *data: Its arrays, such as the values and their groups. Each has a row for each observation.
        key: A key from `jax.random.key`.
        permutations: B.
        alternative: Which numbers are extreme: `"greater"`, `"less"`, or by default `"two-sided"`,
            which doubles the smaller p-value. A test has its own.
        flip: Whether to flip the signs of the last array's rows instead, to test that they are
            symmetric about 0, as paired differences are.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With the status and cause of a failed test, `NON_FINITE` if the statistic is, or
            `DEGENERATE` if rounding hides its variation.

    >>> import jax, jax.numpy as jnp, jstat
    >>> test = jstat.montecarlo.permutation_test(
    ...     jnp.dot, [1, 2, 3, 7, 8, 9], [0, 0, 0, 1, 1, 1], key=jax.random.key(0)
    ... )
    >>> print(f"{test.pvalue:.1f}")
    0.1
    """
    check_replicates("permutations", permutations, key)
    check_alternative(alternative or "two-sided")
    check_choice("flip", flip, (True, False))
    *fixed, last = Resampler.of(statistic, data).arrays
    if not fixed and not flip:
        raise ValueError("Give two or more arrays to permute one against the rest, or flip=True.")

    def judge(last: Array) -> tuple[Array, Array | None, Any]:
        """The statistic, and any p-value and diagnosis."""
        found = statistic(*map(jnp.asarray, fixed), jnp.asarray(last))
        test = isinstance(found, HypothesisTest)
        value = found.statistic if test else found
        if not isinstance(value, jax.Array) or value.size != 1 or jnp.iscomplexobj(value):
            raise ValueError("statistic must return one real number, or one test.")
        if test and alternative is not None:
            raise ValueError("statistic returns a test, so give the alternative to that test.")
        value = value.reshape(()).astype(float_dtype(value))
        return (value, found.pvalue.reshape(()), found.diagnosis) if test else (value, None, None)

    def rearranged(key: Array) -> tuple[Array, Array | None]:
        if flip:
            signs = jax.random.rademacher(key, (len(last),), jnp.result_type(last, jnp.int8))
            return judge((signs * jnp.asarray(last).T).T)[:2]
        return judge(jnp.take(last, shuffled(key, len(last)), axis=0, mode="clip"))[:2]

    observed, null = call(trace(lambda: judge(last))), replicate(rearranged, key, permutations)
    return deliver(_permutation_test(observed, null, alternative or "two-sided"), check)


@compiled(static_argnums=(2,))
def _permutation_test(observed: Any, null: Any, alternative: str) -> PermutationTest:
    fields = evaluate(functools.partial(_formula, alternative), observed, null)
    return PermutationTest(**fields, df=None, title="Permutation test")


def _formula(alternative: str, observed: Any, null: Any) -> Found:
    (statistic, pvalue, diagnosis), (statistics, pvalues) = observed, null
    checks = {} if diagnosis is None else diagnosis.checks()
    checks[_NO_STATISTIC] = ~jnp.isfinite(statistic)
    # Rounding must not break a tie, as between the data and the same groups in another order.
    if pvalue is None:
        gaps = jnp.where(jnp.isfinite(statistics), statistics - statistic, 0)
        spread, rounding = (
            jnp.mean(jnp.sqrt(jnp.abs(gaps))) ** 2,
            4 * eps(gaps) * jnp.abs(statistic),
        )
        checks[_COARSE] = (spread > 0) & (rounding > spread / 50)
        slack = eps(gaps, 0.4) * spread + rounding
        beyond = statistics > statistic + slack, statistics < statistic - slack
    else:
        beyond, alternative = (pvalues > pvalue * (1 + eps(pvalue, 0.4)),) * 2, "less"
    lower, upper = (
        (1 + jnp.sum(~side, dtype=statistic.dtype)) / (1 + len(side)) for side in beyond
    )
    return checks, {
        "statistic": statistic,
        "pvalue": sided_pvalue(lower, upper, alternative),
        "null": statistics,
    }
