"""Single fits: small and large, their gradients, and batches of them."""

import functools
import warnings
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from estimators import answer, close
from harness import Contender, Row, on_gpu
from studies import coefficients

import jstat

ESTIMATORS: dict[str, Callable[..., Any]] = {
    "OLS": jstat.ols,
    "logistic": functools.partial(jstat.glm, family="binomial"),
    "Poisson": functools.partial(jstat.glm, family="poisson"),
}
SMALL, LARGE = (200, 5), (500_000, 50)


def _data(
    model: str, options: Namespace, size: tuple[int, int], *batch: int
) -> tuple[Any, Any, str]:
    n, p = options.n or size[0], options.p or size[1]
    rng, beta = np.random.default_rng(options.seed), coefficients(p, options.dtype)
    X = rng.standard_normal((*batch, n, p), options.dtype)
    eta = beta[0] + X @ beta[1:]
    draw = {
        "OLS": lambda: rng.normal(eta),
        "logistic": lambda: rng.random(eta.shape) < 1 / (1 + np.exp(-eta)),
        "Poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return X, draw[model]().astype(options.dtype), f"{n:,} × {p}"


def _statsmodels(model: str, X: np.ndarray, y: np.ndarray) -> Callable[[], tuple[Any, Any]]:
    import statsmodels.api as sm

    kind = {"OLS": sm.OLS, "logistic": sm.Logit, "Poisson": sm.Poisson}[model]
    X = sm.add_constant(X)  # not timed

    def run() -> tuple[Any, Any]:
        fit = kind(y, X).fit() if model == "OLS" else kind(y, X).fit(disp=0)
        return fit.params, fit.bse

    return run


def small(model: str, options: Namespace) -> Row:
    X, y, size = _data(model, options, SMALL)
    ours = Contender(lambda: answer(ESTIMATORS[model](X, y)))
    return Row(size, ours, lambda: {"statsmodels": Contender(_statsmodels(model, X, y))}, close)


def large(model: str, options: Namespace) -> Row:
    X, y, size = _data(model, options, LARGE)

    def contender(estimator: Any) -> Contender:
        return Contender(lambda: [np.append(estimator.fit(X, y).intercept_, estimator.coef_)])

    def peers() -> dict[str, Contender]:
        from sklearn.linear_model import LinearRegression, LogisticRegression

        warnings.simplefilter("ignore", FutureWarning)  # the way to ask for no penalty is in flux
        if model == "OLS":
            return {"scikit-learn": contender(LinearRegression())}
        found = {
            f"scikit-learn, {solver}": contender(
                LogisticRegression(C=np.inf, tol=1e-8, solver=solver)
            )
            for solver in ("lbfgs", "newton-cholesky")
        }
        if not on_gpu():
            from glum import GeneralizedLinearRegressor

            glum = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-8)
            found["glum"] = contender(glum)
        return found

    return Row(size, Contender(lambda: answer(ESTIMATORS[model](X, y))), peers, close)


def batch(model: str, options: Namespace) -> Row:
    X, y, size = _data(model, options, SMALL, 1000)
    fit = jax.jit(jax.vmap(lambda X, y: answer(ESTIMATORS[model](X, y))))

    def peers() -> dict[str, Contender]:
        runs = [_statsmodels(model, *data) for data in zip(X, y, strict=True)]
        return {"statsmodels loop": Contender(lambda: np.stack([run() for run in runs], 1), len(X))}

    return Row(size, Contender(lambda: fit(X, y), len(X)), peers, close)


def gradient(model: str, size: tuple[int, int], options: Namespace) -> Row:
    """Value and gradient of a slope in X and y, against the fit alone. Both are under `jit`."""
    X, y, label = _data(model, options, size)
    X, y = jnp.asarray(X), jnp.asarray(y)

    def slope(X: jax.Array, y: jax.Array) -> jax.Array:
        return ESTIMATORS[model](X, y).params[1]

    both, alone = jax.jit(jax.value_and_grad(slope, (0, 1))), jax.jit(slope)
    peers = {"the fit alone": Contender(lambda: [alone(X, y)])}
    return Row(label, Contender(lambda: both(X, y)), lambda: peers, close)


ROWS = {
    **{f"large {m} fit": functools.partial(large, m) for m in ("OLS", "logistic")},
    **{f"eager {m} fit": functools.partial(small, m) for m in ESTIMATORS},
    **{f"1,000 {m} fits under `vmap`": functools.partial(batch, m) for m in ESTIMATORS},
    **{
        f"{m} gradient, {name}": functools.partial(gradient, m, size)
        for m in ("OLS", "logistic")
        for name, size in (("small", SMALL), ("large", LARGE))
    },
}
