"""The exact test of a proportion."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numbers, as_options
from jstat.core.precision import eps
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.inference.estimate import Found, evaluate
from jstat.inference.testing.sides import IntervalTest, check_alternative

_MISSING = Fault(Status.NON_FINITE, "k, n or p is NaN or infinite. Give finite numbers.")
_BAD_COUNTS = Fault(
    Status.INVALID_INPUT, "k and n must be whole numbers, with 0 ≤ k ≤ n and n ≥ 1. Give counts."
)
_TOO_MANY = Fault(
    Status.INVALID_INPUT, "n is too large for its dtype to count exactly. Use float64, up to 2⁵³."
)
_BAD_P = Fault(Status.INVALID_INPUT, "p is not between 0 and 1. Give a probability.")
_R_TOLERANCE = 1e-7


class BinomialTest(IntervalTest):
    """A test whose `statistic` is k and `estimate` k / n, with Clopper and Pearson's interval.

    Attributes:
        trials: n.
    """

    trials: Array

    def _limits(self, tail: Array) -> Array:
        k, rest = self.statistic, self.trials - self.statistic
        lower = dist.Beta(jnp.maximum(k, 1), rest + 1).ppf(tail)
        upper = dist.Beta(k + 1, jnp.maximum(rest, 1)).isf(tail)
        return jnp.stack([jnp.where(k == 0, 0, lower), jnp.where(rest == 0, 1, upper)])

    def _range(self) -> tuple[float, float]:
        return 0, 1


def binomial_test(
    k: ArrayLike,
    n: ArrayLike,
    *,
    p: ArrayLike = 0.5,
    alternative: str = "two-sided",
    check: bool = True,
) -> BinomialTest:
    """Test that `k` successes in `n` trials come from the probability `p`.

    The two-sided p-value sums the outcomes that are no likelier than k, to within R's factor of
    1 + 10⁻⁷. It takes O(log n) time. It is differentiable in `p`, between its jumps. The counts
    have derivative zero.

    Args:
        k: The number of successes.
        n: The number of trials.
        p: The null probability of a success.
        alternative: `"two-sided"`, or that the probability is `"less"` or `"greater"` than `p`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Returns:
        A test with `estimate` and the exact `conf_int(level)` of Clopper and Pearson.

    Raises:
        FitError: With status `NON_FINITE` or `INVALID_INPUT`.

    >>> from jstat import inference
    >>> print(f"{inference.binomial_test(60, 100).pvalue:.6f}")
    0.056888
    """
    check_alternative(alternative)
    k, n, p = as_options(k=k, n=n, p=p)
    return deliver(_binomial_test(*as_numbers(p.dtype, k=k, n=n, p=p), alternative), check)


@compiled(static_argnums=(3,))
def _binomial_test(k: Array, n: Array, p: Array, alternative: str) -> BinomialTest:
    def formula(k: Array, n: Array, p: Array) -> Found:
        k, n = lax.stop_gradient((k, n))
        checks = {
            _MISSING: ~jnp.isfinite(k + n + p),
            _BAD_COUNTS: (k != jnp.floor(k)) | (n != jnp.floor(n)) | (k < 0) | (k > n) | (n < 1),
            _TOO_MANY: n >= 2 / eps(n),
            _BAD_P: (p < 0) | (p > 1),
        }
        law = dist.Binomial(n, p)
        if alternative == "two-sided":
            low, high = _as_extreme(k, n, lax.stop_gradient(p))
            pvalue = jnp.where(high - low <= 1, 1, jnp.minimum(law.cdf(low) + law.sf(high - 1), 1))
        else:
            pvalue = law.cdf(k) if alternative == "less" else law.sf(k - 1)
        return checks, {"statistic": k, "pvalue": pvalue, "estimate": k / n, "trials": n}

    fields = evaluate(formula, k, n, p)
    return BinomialTest(title="Exact binomial test", alternative=alternative, df=None, **fields)


def _as_extreme(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
    """k, and the first count across the mean that is no likelier, in increasing order."""
    law, mean = dist.Binomial(n, p), n * p
    level = law.log_prob(k)
    # In float32, R's tolerance is below the rounding error of the probabilities that it compares.
    level += jnp.where(level > -jnp.inf, jnp.maximum(_R_TOLERANCE, 8 * eps(p) * (1 - level)), 0)

    def middle(bracket: tuple[Array, Array]) -> Array:
        return bracket[0] + jnp.trunc((bracket[1] - bracket[0]) / 2)

    def unfinished(bracket: tuple[Array, Array]) -> Array:
        return (middle(bracket) != bracket[0]) & (jnp.abs(middle(bracket)) < 2 / eps(n))

    def bisect(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        (likelier, extreme), count = bracket, middle(bracket)
        enough = law.log_prob(count) <= level
        return jnp.where(enough, likelier, count), jnp.where(enough, count, extreme)

    below = k < mean
    start = jnp.where(below, jnp.ceil(mean) - 1, jnp.floor(mean) + 1), jnp.where(below, n + 1, -1)
    other = jnp.where(k == mean, k, lax.while_loop(unfinished, bisect, start)[1])
    return jnp.minimum(k, other), jnp.maximum(k, other)
