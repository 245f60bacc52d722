"""A weighted sum over rows, as a function of a flat vector of parameters."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jstat.core.inputs import as_floats, check_per_row
from jstat.core.precision import eps
from jstat.core.program import Program
from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.inference.faults import non_finite, weight_checks
from jstat.inference.fitting.limits import Limits
from jstat.linalg.design import harmless
from jstat.linalg.products import gram, irregular


class Objective(Record):
    """A loss and its data.

    Attributes:
        program: Maps the parameters and the data to a tuple that starts with the loss's terms.
        data: A pytree of arrays, with rows along their first axes.
        freq_weights: How often each row occurs.
        init: The starting parameters.
        limits: Their range, if they have one.
    """

    program: Program
    data: Any
    freq_weights: Array | None
    init: Any
    limits: Limits | None

    # Whether the loss is minus a log-likelihood, and so has no units.
    calibrated: ClassVar[bool] = False
    loss_name: ClassVar[str] = "loss"

    @property
    def start(self) -> Array:
        x = ravel_pytree(self.init)[0]
        return x if self.limits is None else self.limits.clip(x)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the terms."""
        return self.program.code.output[0].shape

    def unravel(self, x: Array) -> Any:
        return ravel_pytree(self.init)[1](x)

    def weights(self, ndim: int) -> Array:
        """The weights, shaped to broadcast along the rows of an array with `ndim` axes."""
        dtype = jax.tree.leaves(self.init)[0].dtype
        if self.freq_weights is None:
            return jnp.ones((), dtype)
        return self.freq_weights.astype(dtype).reshape(-1, *[1] * (ndim - 1))

    def nobs(self) -> Array:
        count = self.weights(1).sum() if self.freq_weights is not None else self.rows()
        return jnp.asarray(count * math.prod(self.shape[1:]), self.weights(1).dtype)

    def rows(self) -> int:
        return math.prod((self.shape or jax.tree.leaves(self.data)[0].shape)[:1])

    def unfinished(self) -> Fault | None:
        """The fault of a search that does not converge, if there is special advice for it."""
        return None

    def present(self) -> Any:
        """The data, with a present row standing in for any junk in the absent ones."""
        if self.freq_weights is None:
            return self.data

        def mend(values: Array) -> Array:
            weights = self.weights(values.ndim)
            size = jnp.max(jnp.where((weights != 0) & jnp.isfinite(values), jnp.abs(values), 0))
            keep = harmless(weights, values / jnp.where(size > 0, size, 1))
            return jnp.where(keep, values, values[jnp.argmax(weights)])

        return jax.tree.map(mend, self.data)

    def outputs(self, params: Any, data: Any) -> Array:
        """The terms for these data, whether their rows are present or not."""
        return self.program(params, data)[0]

    def terms(self, x: Array) -> Array:
        params, data = self.unravel(x), self.present()
        if self.freq_weights is None:
            return self.outputs(params, data).astype(x.dtype)
        # An absent row whose term is not finite would still make the derivatives NaN.
        trial = lax.stop_gradient(self.outputs(*lax.stop_gradient((params, data))))
        keep = (self.freq_weights != 0) | jnp.isfinite(trial).reshape(len(trial), -1).all(axis=1)
        row = jnp.argmax(self.freq_weights)
        data = jax.tree.map(lambda v: jnp.where(keep, v.T, v[row].T[..., None]).T, data)
        terms = self.outputs(params, data).astype(x.dtype)
        return jnp.where((self.weights(terms.ndim) != 0) | jnp.isfinite(terms), terms, 0)

    def total(self, x: Array) -> Array:
        return self.prepared()(x)

    def prepared(self) -> Callable[[Array], Array]:
        """The sum as a function of x alone, with the work that does not depend on x done."""
        return lambda x: jnp.sum(self.weights(len(self.shape)) * self.terms(x))

    def hessian(self, x: Array, basis: Array) -> Array:
        """BᵀHB, for the Hessian H of `total` and the `basis` B."""
        return jax.hessian(lambda u: self.total(x + basis @ u))(jnp.zeros_like(x))

    def counts(self) -> Array:
        """How often each row occurs."""
        return jnp.broadcast_to(self.weights(1), self.rows())

    def scores(self, x: Array, basis: Array) -> Array:
        """The slope of each row's loss along each column of `basis`, `(k, n)`."""
        return self._finite(jax.jacfwd(self._by_row)(jnp.zeros_like(x), x, basis).T)

    def meat(self, x: Array, basis: Array) -> Array:
        """Σ w s sᵀ over the rows' `scores` s."""
        return gram(self.scores(x, basis), self.weights(1))

    def leverage(self, x: Array, root: Array) -> tuple[Array, Array]:
        """tr(H⁻¹Hᵢ), each row's share of the Hessian H, and whether it means what a hat value does.

        It does if each row's Hᵢ has rank one and lies along its score, as when the row's loss
        depends on one linear predictor.
        """
        zero, scores = jnp.zeros_like(x), self.scores(x, root)

        def bend(u: Array, v: Array) -> Array:
            def slope(at: Array) -> Array:
                return jax.jvp(lambda at: self._by_row(at, x, root), (at,), (u,))[1]

            return jax.jvp(slope, (zero,), (v,))[1]

        axes, probe = jnp.eye(len(x), dtype=x.dtype), jnp.asarray(irregular(x))
        shares = self._finite(jax.vmap(bend)(axes, axes)).sum(axis=0)
        bent, squares = self._finite(jax.vmap(bend, (0, None))(axes, probe)), jnp.sum(scores**2, 0)
        gaps = jnp.abs(squares * bent - shares * scores * (probe @ scores))
        allowed = eps(x, 0.3) * squares * (jnp.abs(shares) + 1 / jnp.sum(self.counts()))
        return shares, jnp.all((gaps <= allowed) | (self.counts() == 0))

    def _by_row(self, u: Array, x: Array, basis: Array) -> Array:
        return self.terms(x + basis @ u).reshape(self.rows(), -1).sum(axis=1)

    def _finite(self, values: Array) -> Array:
        return jnp.where((self.weights(1) != 0) | jnp.isfinite(values), values, 0)

    def known_minimum(self) -> tuple[Array, Array, Array] | None:
        """If there is a shortcut: the minimum, its root for one row, and whether it was found."""
        return None

    def information(self) -> Callable[[Array, Array], Array] | None:
        """The expectation of `hessian`, as a like function, if it is known."""
        return None

    def checks(self, name: str = "init") -> dict[Fault, Array]:
        """The faults that show before any fitting. `name` is what the caller calls `init`."""
        bad_init = Fault(Status.NON_FINITE, f"{name} holds NaN or infinity. Give finite values.")
        return (
            weight_checks(freq_weights=self.freq_weights)
            | self.data_checks()
            | ({} if self.limits is None else self.limits.checks())
            | {bad_init: ~jnp.all(jnp.isfinite(ravel_pytree(self.init)[0]))}
        )

    def data_checks(self) -> dict[Fault, Array]:
        finite = [jnp.all(jnp.isfinite(v)) for v in jax.tree.leaves(self.present())]
        return {non_finite("data"): ~jnp.all(jnp.stack(finite))}


def as_row_weights(freq_weights: Any, terms: tuple[int, ...], rows: tuple[int, ...]) -> Any:
    """`freq_weights` as an array, checked against the shapes of the terms and of the data."""
    if freq_weights is None:
        return None
    check_rowwise("freq_weights", terms, rows)
    (freq_weights,) = as_floats(freq_weights=freq_weights)
    check_per_row(terms[0], {"freq_weights": freq_weights})
    return freq_weights


def check_rowwise(option: str, terms: tuple[int, ...], rows: tuple[int, ...]) -> None:
    """Raise unless there is a term for each row, as `option` needs."""
    if not terms or terms[:1] != rows[:1]:
        raise ValueError(f"{option} needs a log_prob with one entry for each row of y.")
