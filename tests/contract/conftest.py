import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.contract.registry import CASES

N = 48
# Second derivatives take twice as long to compile, so without --thorough one case stands for each
# way in which they are made.
SECOND_ORDER = {
    *("ols", "binomial glm", "mle", "nls", "t_test", "cramer_rao", "truncated_svd"),
    *("elastic net", "linear svm", "recursive_ls", "pca", "cross_validate"),
}
assert CASES.keys() >= SECOND_ORDER


class Subject:
    """A case with its compiled programs, which all its tests share."""

    def __init__(self, case, second_order=True):
        self.case, self.second_order = case, second_order
        self._derivatives = jax.jit(self._differentiate)

    def draw(self, seed=0, n=N):
        return self.case.draw(np.random.default_rng(seed), n)

    def weighted(self, seed=0):
        """Data with frequency weights, if the estimator takes them."""
        weights = {"freq_weights": np.random.default_rng(1).uniform(0.5, 2, N)}
        return self.draw(seed) | ({} if "weights" in self.case.exempt else weights)

    def values(self, data, **options):
        return self.case.numbers(self.case.call(data, **options))

    def total(self, values):
        """A scalar that depends on every estimate."""
        return jnp.sum(jnp.cos(jnp.arange(values.size, dtype=values.dtype)) * values)

    def direction(self, data):
        rng, fixed = np.random.default_rng(2), self.case.fixed
        return {k: rng.normal(size=np.shape(v)) * (k not in fixed) for k, v in data.items()}

    def derivatives(self, data, neighbour=None):
        """(values, gradient of their total), and the derivatives of both along `direction`.

        The call is one of two in a batch, and the derivatives are in an input that both share.
        Unless the subject is of `second_order`, the second pair is None.
        """
        return self._derivatives(*self._arguments(data, neighbour or data))

    def traced(self):
        """The program behind `derivatives`."""
        return self._derivatives.trace(*self._arguments(self.weighted(), self.weighted()))

    def _arguments(self, data, neighbour):
        return jax.tree.map(lambda *v: np.stack(v), data, neighbour), self.direction(data)

    def _differentiate(self, batch, direction):
        def first(shift):
            values = jax.vmap(lambda data: self.values(jax.tree.map(jnp.add, data, shift)))(batch)
            return self.total(values[0]), values[0]

        def both(shift):
            return jax.grad(first, has_aux=True)(shift)[::-1]

        zero = jax.tree.map(jnp.zeros_like, direction)
        if "derivatives" in self.case.exempt:
            return (first(zero)[1], None), None
        return jax.jvp(both, (zero,), (direction,)) if self.second_order else (both(zero), None)


@functools.lru_cache(maxsize=1)
def _subject(name, thorough):
    return Subject(CASES[name], thorough or name in SECOND_ORDER)


@pytest.fixture
def subject(name, pytestconfig):
    return _subject(name, pytestconfig.getoption("--thorough"))


@pytest.fixture
def case(name):
    return CASES[name]
