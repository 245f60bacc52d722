"""Posteriors, decisions, Gaussian processes and kernel ridge regression."""

from typing import Any

import numpy as np
from estimators import Task, rows

from jstat import bayes, dist, kernels, regression

_NOISE, _LENGTH = 0.1, 2.0
_KERNEL = kernels.Gaussian(_LENGTH)
_GRAM = {"small": (50, 3), "large": (3000, 5)}


def _linear(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X = rng.standard_normal((n, p))
    return X, rng.normal(X @ np.linspace(-1, 1, p))


def _empirical(X: Any, y: Any) -> tuple[Any, ...]:
    fit = bayes.linear(X, y, intercept=False)
    return fit.params, fit.cov


def _bayesian_ridge(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import BayesianRidge

    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    fit = BayesianRidge(tol=1e-7, fit_intercept=False, **flat).fit(X, y)
    return [fit.coef_, fit.sigma_]


def _moments(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    root = rng.standard_normal((n + p, 2 * (n + p)))
    return root @ root.T, rng.standard_normal(n)


def _condition(cov: Any, y: Any) -> tuple[Any, ...]:
    found = bayes.condition(0, cov, y)
    return found.params, found.cov, found.gain


def _cho_solve(cov: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from scipy.linalg import cho_factor, cho_solve

    k = len(cov) - len(y)
    gain = cho_solve(cho_factor(cov[k:, k:]), cov[k:, :k]).T
    return [gain @ y, cov[:k, :k] - gain @ cov[k:, :k], gain]


def _sources(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    roots = rng.standard_normal((n, p, 2 * p))
    return rng.standard_normal((n, p)), roots @ roots.transpose(0, 2, 1)


def _inverses(means: np.ndarray, covs: np.ndarray) -> list[np.ndarray]:
    precisions = np.linalg.inv(covs)
    return [np.linalg.solve(precisions.sum(axis=0), np.einsum("mij,mj->i", precisions, means))]


def _labelled(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X, y = _linear(rng, n, p)
    return X, 1.0 * (y > 2 * rng.logistic(size=n))


def _laplace(X: Any, y: Any) -> tuple[Any, ...]:
    start = np.zeros(X.shape[1], X.dtype)
    fit = bayes.laplace(lambda b: dist.Bernoulli(logits=X @ b), y, start, prior=dist.Normal())
    return fit.params, fit.cov


def _logistic(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    fit = LogisticRegression(solver="newton-cholesky", tol=1e-9, fit_intercept=False).fit(X, y)
    weights = fit.predict_proba(X).prod(axis=1)
    return [fit.coef_[0], np.linalg.inv((X.T * weights) @ X + np.eye(X.shape[1]))]


def _quadrature(y: Any) -> tuple[Any, ...]:
    found = bayes.quadrature(dist.Normal, y, prior=dist.StudentT(3))
    return found.params, found.stderr


def _quad(y: np.ndarray) -> list[float]:
    from scipy.integrate import quad

    n, mean = len(y), y.mean()

    def term(z: float, power: int) -> float:
        return z**power * np.exp(-z * z / 2) / (1 + (mean + z / n**0.5) ** 2 / 3) ** 2

    total, first, second = (quad(term, -10, 10, (power,))[0] for power in range(3))
    return [mean + first / total / n**0.5, ((second / total - (first / total) ** 2) / n) ** 0.5]


def _sample(rng: np.random.Generator, n: int, _: int) -> tuple[np.ndarray]:
    return (rng.normal(1, 1, n),)


def _process(X: Any, y: Any) -> tuple[Any, ...]:
    fit = bayes.gaussian_process(X, y, kernel=_KERNEL, noise=_NOISE)
    return fit.log_evidence, fit.dual_coef


def _regressor(X: np.ndarray, y: np.ndarray) -> list[Any]:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF

    fit = GaussianProcessRegressor(RBF(_LENGTH), alpha=_NOISE, optimizer=None).fit(X, y)
    return [fit.log_marginal_likelihood_value_, fit.alpha_]


def _kernel_ridge(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    from sklearn.kernel_ridge import KernelRidge

    return [KernelRidge(_NOISE, kernel="rbf", gamma=0.5 / _LENGTH**2).fit(X, y).dual_coef_]


TASKS = {
    "`bayes.linear`": Task(_linear, _empirical, {"`BayesianRidge`": _bayesian_ridge}),
    "`condition`": Task(
        _moments, _condition, {"SciPy, no checks": _cho_solve}, small=(10, 5), large=(1000, 500)
    ),
    "`fuse`": Task(
        _sources,
        lambda means, covs: (bayes.fuse(means, covs).params,),
        {"NumPy, no checks": _inverses},
        small=(5, 4),
        large=(2000, 10),
    ),
    "`laplace`": Task(_labelled, _laplace, {"scikit-learn": _logistic}, large=(100_000, 10)),
    "`quadrature`": Task(
        _sample, _quadrature, {"SciPy's `quad`": _quad}, small=(20, 0), large=(1_000_000, 0)
    ),
    "`decide`": Task(
        _sample,
        lambda draws: (bayes.decide("absolute", draws).choice,),
        {"NumPy's `median`, no risk": lambda draws: [np.median(draws)]},
        small=(200, 0),
        large=(1_000_000, 0),
    ),
    "`gaussian_process`": Task(_linear, _process, {"scikit-learn": _regressor}, **_GRAM),
    "`kernel_ridge`": Task(
        _linear,
        lambda X, y: (regression.kernel_ridge(X, y, _NOISE, kernel=_KERNEL).dual_coef,),
        {"`KernelRidge`": _kernel_ridge},
        **_GRAM,
    ),
}

ROWS = rows(TASKS)
