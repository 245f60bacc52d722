"""Fits of a law to identically distributed data, in closed form."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_per_row
from jstat.core.record import static
from jstat.core.result import deliver, per_fit
from jstat.core.status import Fault, Status, diagnose
from jstat.inference.bounds.scores import Decomposition, whitened_jacobian
from jstat.inference.covariance import covariance, safe_sqrt, unknown_where
from jstat.inference.estimate import Solved, estimate
from jstat.inference.fitting.closed_forms import CLOSED_FORMS, Best, Params
from jstat.inference.fitting.likelihood import Likelihood
from jstat.inference.fitting.limits import LikelihoodFit
from jstat.linalg.cholesky import diagonal

_NO_SPREAD = Fault(
    Status.DEGENERATE,
    "y is constant, or for a multivariate law lies in a hyperplane, so the likelihood has no "
    "maximum. Give more rows, or remove a dependent column.",
)
_OUTSIDE = Fault(
    Status.INVALID_INPUT,
    "The log-likelihood is not finite. Check that y lies in the law's support, and that the values "
    "in fixed are valid.",
)


class LawFit(LikelihoodFit):
    """A fitted law. Its `params` are a dict of the law's arguments.

    Attributes:
        family: The law's class.
    """

    family: type = static()

    @property
    def law(self) -> dist.Law:
        """The law at the estimates."""
        return self.family(**self.params)

    def _title(self) -> str:
        return f"{self.family.__name__} by maximum likelihood"

    @per_fit
    def _estimated(self) -> Array:
        return jnp.full((), _count(self.fixed), self.cov.dtype)


def fit_law(
    family: type[dist.Law],
    y: ArrayLike,
    *,
    fixed: Mapping[str, ArrayLike] | None = None,
    freq_weights: ArrayLike | None = None,
    check: bool = True,
) -> LawFit:
    """The maximum-likelihood fit of one law to independent rows, with no start and no search.

    Variances have divisor n. The covariance is the inverse of the expected information, and an
    estimate on a boundary, as a uniform law's always are, has none. The fit is differentiable in
    `y`, `fixed` and `freq_weights`. For other laws, use `jstat.mle`.

    Args:
        family: `Normal`, `LogNormal`, `MultivariateNormal`, `Gamma`, `Exponential`, `Maxwell`,
            `Laplace`, `Uniform`, `Bernoulli`, `Binomial` or `Poisson`, from `jstat.dist`.
        y: The data, `(n,)`, or `(n, m)` for the multivariate normal.
        fixed: Parameters that are known, by name. `Binomial` needs `n`.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT` or `DEGENERATE`.

    >>> import jstat
    >>> fit = jstat.inference.fit_law(jstat.dist.Gamma, [1, 2, 3, 4, 5])
    >>> print(f"{fit.params['shape']:.6f} {fit.law.mean:.6f}")
    3.701644 3.000000
    """
    if not isinstance(family, type) or family not in CLOSED_FORMS:
        names = ", ".join(law.__name__ for law in CLOSED_FORMS)
        raise ValueError(f"family must be one of the classes {names}. For {family!r}, use mle.")
    form, fixed = CLOSED_FORMS[family], dict(fixed or {})
    given = {f"fixed[{name!r}]": value for name, value in fixed.items()}
    y, freq_weights = as_floats(y=y, freq_weights=freq_weights)
    known = {name: v.astype(y.dtype) for name, v in zip(fixed, as_floats(**given), strict=True)}
    axes = 2 if family is dist.MultivariateNormal else 1
    if y.ndim != axes or not y.size:
        raise ValueError(f"y must have shape {'(n, m)' if axes == 2 else '(n,)'}, not {y.shape}.")
    check_per_row(len(y), {"freq_weights": freq_weights})
    if fixed.keys() - set(form.may_fix) or fixed.keys() >= set(form.names):
        raise ValueError(
            f"fixed may hold only {list(form.may_fix)} for {family.__name__}, and must leave "
            f"something to estimate, but holds {list(fixed)}. For other cases, use mle."
        )
    if family is dist.Binomial and "n" not in fixed:
        raise ValueError('Binomial needs its number of trials, as in fixed={"n": 10}.')
    for name, value in known.items():
        if value.shape != y.shape[1:]:
            raise ValueError(f"fixed[{name!r}] must have shape {y.shape[1:]}, not {value.shape}.")
    return deliver(_fit_law(family, (y, freq_weights, known)), check)


_Data = tuple[Array, Array | None, Params]


def _count(fixed: dict[str, Any]) -> Array:
    """The number of free parameters, of which a symmetric matrix has one triangle."""
    return sum(jnp.sum(jnp.tril(~v) if jnp.ndim(v) == 2 else ~v) for v in fixed.values())  # type: ignore[return-value]


@compiled(static_argnums=(0,))
def _fit_law(family: type, data: _Data) -> LawFit:
    y, weights, known = data
    solve, formula = functools.partial(_solve, family), functools.partial(_formula, family)
    diagnosis, fields, (_, on_edge) = estimate(solve, formula, data)
    fixed = {name: jnp.full(v.shape, name in known) for name, v in fields["params"].items()}
    nobs = jnp.asarray(len(y) if weights is None else weights.sum(), y.dtype)
    return LawFit(
        diagnosis,
        **fields,
        nobs=nobs,
        df_resid=nobs - _count(fixed).astype(y.dtype),
        at_bound=jax.tree.map(lambda flag: ~flag & on_edge & diagnosis.ok, fixed),
        fixed=fixed,
        family=family,
    )


def _find(family: type, data: _Data) -> tuple[Likelihood, Best]:
    y, weights, known = data
    form = CLOSED_FORMS[family]
    shapes = jax.eval_shape(form.estimate, *data).params
    blank = {name: jnp.zeros(v.shape, y.dtype) for name, v in (shapes | known).items()}
    likelihood = Likelihood.of(lambda params: family(**params), y, blank, freq_weights=weights)
    found = form.estimate(likelihood.present().y, weights, known)
    return likelihood, found._replace(params=found.params | known)


def _solve(family: type, data: _Data) -> Solved:
    likelihood, found = _find(family, data)
    loglik = -likelihood.prepared()(ravel_pytree(found.params)[0])
    checks = likelihood.checks() | {_NO_SPREAD: found.degenerate, _OUTSIDE: ~jnp.isfinite(loglik)}
    fields, spread = _estimates(family, data[2], likelihood, found, None)
    return Solved(
        diagnose(checks), fields | {"loglik": loglik}, (spread, jnp.asarray(found.at_bound))
    )


def _formula(family: type, data: _Data, constants: tuple[Any, Array]) -> dict[str, Any]:
    likelihood, found = _find(family, data)
    fields = _estimates(family, data[2], likelihood, found, constants[0])[0]
    return fields | {"loglik": -likelihood.total(ravel_pytree(found.params)[0])}


def _estimates(
    family: type, known: Params, likelihood: Likelihood, found: Best, spread: Decomposition | None
) -> tuple[dict[str, Any], Decomposition | None]:
    """The estimates and their covariance. `spread` is from the solver, when this is the formula."""
    params, count = found.params, likelihood.nobs()
    free = ravel_pytree({name: jnp.full(v.shape, name not in known) for name, v in params.items()})[
        0
    ]
    if family is dist.MultivariateNormal:
        cov = _wishart(params["cov"], "mean" in known) / count
        stderr = safe_sqrt(diagonal(cov))
    else:
        x, unravel = ravel_pytree({name: v for name, v in params.items() if name not in known})
        # On a boundary the information is infinite, so any regular point stands in.
        x = jnp.where(found.at_bound, 0.5, x)
        rows = whitened_jacobian(lambda x: family(**unravel(x), **known), x)
        rows = jnp.where(found.at_bound, 1, rows)
        spread = Decomposition.of(rows) if spread is None else spread.following(rows)
        place = np.eye(len(params))[:, [name not in known for name in sorted(params)]].astype(
            x.dtype
        )
        stderr, cov = covariance(place @ spread.root, place @ spread.scale * jax.lax.rsqrt(count))
    stderr, cov = unknown_where(free & found.at_bound, stderr, cov)
    return {"params": params, "stderr": likelihood.unravel(stderr), "cov": cov}, spread


def _wishart(cov: Array, mean_known: bool) -> Array:
    """n times the covariance of a normal sample's covariance matrix, flattened, and its mean."""
    products = jnp.einsum("ik,jl->ijkl", cov, cov)
    moments = (products + products.swapaxes(2, 3)).reshape(cov.size, cov.size)
    return jax.scipy.linalg.block_diag(moments, cov * (not mean_known))
