"""Principal components, canonical correlations, factors and their relatives."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from estimators import Task, rows

import jstat
from jstat import multivariate

_TOP = 10


def _signal(rng: np.random.Generator, n: int, p: int, rank: int = 3) -> tuple[np.ndarray]:
    """Unit noise on a few factors of falling strength."""
    loadings = rng.standard_normal((rank, p)) * np.geomspace(1, 0.3, rank)[:, None]
    return (rng.standard_normal((n, rank)) @ loadings + rng.standard_normal((n, p)),)


def _two_factors(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray]:
    loadings = rng.uniform(0.6, 1.2, p) * (np.arange(p) % 2 == [[0], [1]]) + 0.2
    return (rng.standard_normal((n, 2)) @ loadings + rng.standard_normal((n, p)),)


def _two_sets(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    (both,) = _signal(rng, n, p + p // 2)
    return both[:, :p].copy(), both[:, p:].copy()


def _pca(k: int, *solvers: str, **options: Any) -> Task:
    def ours(X: Any) -> tuple[Any, Any]:
        fit = jstat.pca(X, k)
        return fit.components, fit.variances

    def peer(solver: str) -> Any:
        def fit(X: np.ndarray) -> tuple[np.ndarray, ...]:
            from sklearn.decomposition import PCA

            found = PCA(k, svd_solver=solver, random_state=0).fit(X)
            return found.components_, found.explained_variance_

        return fit

    peers = {f"scikit-learn, {solver}": peer(solver) for solver in solvers}
    return Task(options.pop("draw", _signal), ours, peers, **options)


def _cancorr(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    from statsmodels.multivariate.cancorr import CanCorr

    return [CanCorr(Y, X).cancorr]


def _reduced_rank(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    X = X - X.mean(axis=0)
    cross = X.T @ Y
    full = np.linalg.solve(X.T @ X, cross)
    axis = np.linalg.eigh(cross.T @ full)[1][:, -1:]
    return [full @ axis @ axis.T]


def _factor_analysis(X: np.ndarray) -> list[np.ndarray]:
    from sklearn.decomposition import FactorAnalysis

    fit = FactorAnalysis(2, tol=1e-8 * len(X), max_iter=10_000, svd_method="lapack").fit(X)
    return [fit.noise_variance_, fit.loglike_[-1]]


def _statsmodels_factors(X: np.ndarray) -> list[np.ndarray]:
    from statsmodels.multivariate.factor import Factor

    fit = Factor(X, 2, method="ml").fit()
    cov = (fit.loadings @ fit.loadings.T + np.diag(fit.uniqueness)) * np.outer(*[X.std(axis=0)] * 2)
    misfit = np.linalg.slogdet(2 * np.pi * cov)[1] + np.trace(
        np.linalg.solve(cov, np.cov(X.T, ddof=0))
    )
    return [fit.uniqueness * X.var(axis=0), -len(X) / 2 * misfit]


def _factors(X: Any) -> tuple[Any, Any]:
    fit = jstat.factor_analysis(X, 2)
    return fit.noise_variances, fit.loglik


def _as_likely(ours: Any, theirs: Any) -> bool:
    return bool(ours[1] >= theirs[1] - 1e-6 * abs(theirs[1]))


def _rule(rng: np.random.Generator, n: int, _: int) -> tuple[np.ndarray, ...]:
    return np.sort(rng.uniform(size=n)), np.full(n, 1 / n)


def _nystrom(nodes: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    from scipy.linalg import eigh

    root, n = np.sqrt(weights), len(nodes)
    matrix = np.minimum.outer(nodes, nodes) * root * root[:, None]
    return [eigh(matrix, subset_by_index=(n - 4, n - 1))[0][::-1]]


TASKS = {
    "`pca`": _pca(3, "covariance_eigh", large=(200_000, 100)),
    "wide `pca`": _pca(3, "full", "arpack", small=(20, 100), large=(300, 20_000)),
    "`cca`": Task(
        _two_sets,
        lambda X, Y: (jstat.cca(X, Y).correlations,),
        {"statsmodels": _cancorr},
        large=(200_000, 40),
    ),
    "`reduced_rank`": Task(
        _two_sets,
        lambda X, Y: (multivariate.reduced_rank(X, Y, 1).coef,),
        {"NumPy's normal equations": _reduced_rank},
        large=(200_000, 40),
    ),
    "`factor_analysis`": Task(
        _two_factors,
        _factors,
        {"scikit-learn": _factor_analysis, "statsmodels": _statsmodels_factors},
        small=(200, 8),
        large=(50_000, 50),
        agree=_as_likely,
    ),
    "`karhunen_loeve`": Task(
        _rule,
        lambda *rule: (multivariate.karhunen_loeve(jnp.minimum, *rule, 4).variances,),
        {"SciPy's `eigh`": _nystrom},
        small=(30, 0),
        large=(1500, 0),
    ),
}
_LARGE = {
    "top 10 by `pca`": _pca(
        _TOP,
        "randomized",
        "arpack",
        draw=lambda rng, n, p: _signal(rng, n, p, 30),
        large=(5000, 5000),
    ),
    "top 10 of noise by `pca`": _pca(
        _TOP,
        "arpack",
        draw=lambda rng, n, p: (rng.standard_normal((n, p)),),
        large=(5000, 5000),
        differentiable=False,
    ),
}

ROWS = rows(TASKS) | {
    name: row for name, row in rows(_LARGE).items() if name.endswith(("large", "gradient"))
}
