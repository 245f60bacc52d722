"""Generalized linear models beyond the logistic and Poisson, and Huber's regression."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from estimators import Task, answer, coefficients, rows, statsmodels, with_ones
from harness import on_gpu

import jstat

_LARGE = 200_000, 30


def _draw(response: Callable[..., np.ndarray]) -> Callable[..., tuple[Any, ...]]:
    def draw(rng: np.random.Generator, n: int, p: int) -> tuple[Any, ...]:
        X = rng.standard_normal((n, p))
        return X, 1.0 * response(rng, 0.5 + X @ np.linspace(-1, 1, p) / np.sqrt(p))

    return draw


def _ours(estimator: Callable[..., Any], **options: Any) -> Callable[..., tuple[Any, ...]]:
    return lambda X, y: answer(estimator(X, y, **options))


def _probit(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    fit = statsmodels().Probit(y, with_ones(X)).fit(disp=0)
    fit.bse  # noqa: B018, since they are timed, but come from the observed information
    return (fit.params,)


def _negative_binomial(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    fit = statsmodels().NegativeBinomial(y, with_ones(X)).fit(disp=0, gtol=1e-7, maxiter=200)
    return (fit.params[:-1],)


def _gamma(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    families = statsmodels().families
    fit = statsmodels().GLM(y, with_ones(X), families.Gamma(families.links.Log())).fit(tol=1e-10)
    return fit.params, fit.bse


def _gamma_sklearn(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    from sklearn.linear_model import GammaRegressor

    return coefficients(GammaRegressor(alpha=0, tol=1e-8), X, y)


def _gamma_glum(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="gamma", alpha=0, gradient_tol=1e-8)
    return coefficients(model, X, y)


def _rlm(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    fit = statsmodels().RLM(y, with_ones(X)).fit(conv="coefs", tol=1e-7)
    return fit.params, fit.bse


def _firth(X: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
    """Firth's modified scoring, as R's logistf does it. No Python peer here has the model."""
    Z = with_ones(X)
    beta, step = np.zeros(Z.shape[1]), np.inf
    while np.max(np.abs(step)) > 1e-8:
        p = 1 / (1 + np.exp(-Z @ beta))
        weighted = Z * (p * (1 - p))[:, None]
        cov = np.linalg.inv(weighted.T @ Z)
        step = cov @ (Z.T @ (y - p + np.einsum("ij,ij->i", weighted @ cov, Z) * (0.5 - p)))
        beta += step
    return beta, np.sqrt(np.diag(cov))


_task = functools.partial(Task, large=_LARGE)

ROWS = rows(
    {
        "probit": _task(
            _draw(lambda rng, eta: rng.normal(eta) > 0),
            _ours(jstat.glm, family="binomial", link="probit"),
            {"statsmodels": _probit},
        ),
        "gamma GLM": _task(
            _draw(lambda rng, eta: rng.gamma(3, np.exp(eta))),
            _ours(jstat.glm, family="gamma", link="log"),
            {"statsmodels": _gamma, "scikit-learn": _gamma_sklearn}
            | ({} if on_gpu() else {"glum": _gamma_glum}),
        ),
        "negative binomial": _task(
            _draw(lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta)))),
            _ours(jstat.glm, family="negative_binomial"),
            {"statsmodels": _negative_binomial},
        ),
        "Firth's logistic": _task(
            _draw(lambda rng, eta: rng.logistic(eta) > 0),
            _ours(jstat.glm, family="binomial", firth=True),
            {"NumPy": _firth},
        ),
        "Huber": _task(
            _draw(lambda rng, eta: eta + rng.standard_t(3, len(eta))),
            _ours(jstat.regression.huber),
            {"statsmodels": _rlm},
        ),
    }
)
