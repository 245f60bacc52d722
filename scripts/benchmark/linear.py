"""The relatives of least squares, analysis of variance, diagnostics and linear hypotheses."""

import functools
from typing import Any

import numpy as np
from estimators import Task, answer, rows, statsmodels, with_ones
from scipy import linalg, stats

import jstat
from jstat import inference, regression

_OUTPUTS, _GROUPS = 8, 5


def _linear(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X = rng.standard_normal((n, p))
    return X, rng.normal(1 + X @ np.linspace(-1, 1, p))


def _with(extra: Any) -> Any:
    return lambda rng, n, p: (*_linear(rng, n, p), extra(rng, n, p))


def _ols(X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
    return statsmodels().OLS(y, with_ones(X)).fit(**options)


def _sandwich(cov: str, ours: dict[str, Any], theirs: dict[str, Any]) -> Task:
    return Task(
        _linear,
        lambda X, y: answer(jstat.ols(X, y, cov=cov, **ours)),
        {"statsmodels": lambda X, y: answer(_ols(X, y, cov_type=cov, cov_kwds=theirs))},
    )


def _sum_of_slopes(X: Any) -> np.ndarray:
    return np.append(0, np.ones(X.shape[1]))[None]


def _constrained(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """statsmodels' own `fit_constrained` goes through its GLM, and is far slower than this."""
    basis = linalg.null_space(_sum_of_slopes(X))
    fit = statsmodels().OLS(y, with_ones(X) @ basis).fit()
    return [basis @ fit.params, np.sqrt(np.diag(basis @ fit.cov_params() @ basis.T))]


@functools.cache
def _autoregressive(n: int) -> np.ndarray:
    return linalg.toeplitz(0.9 ** np.arange(n))


def _instrumented(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, ...]:
    X, y = _linear(rng, n, p)
    return X, y, np.column_stack([rng.normal(X[:, :1], size=(n, 2)), X[:, 1:]])


def _two_stage(X: np.ndarray, y: np.ndarray, Z: np.ndarray) -> tuple[Any, Any]:
    from statsmodels.sandbox.regression.gmm import IV2SLS

    return answer(IV2SLS(y, with_ones(X), with_ones(Z)).fit())


def _scikit_learn(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import LinearRegression

    fit = LinearRegression().fit(X, Y)
    return [np.vstack([fit.intercept_, fit.coef_.T])]


def _sums(rng: np.random.Generator, n: int, p: int) -> tuple[Any, ...]:
    X, y = _linear(rng, n, p)
    return X.T @ X, X.T @ y, y @ y, float(n)


def _solve_sums(xx: np.ndarray, xy: np.ndarray, yy: float, n: float) -> list[np.ndarray]:
    inverse = np.linalg.inv(xx)
    params = inverse @ xy
    return [params, np.sqrt(np.diag(inverse) * (yy - params @ xy) / (n - len(xy)))]


def _stages(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    effects = np.linalg.qr(np.column_stack([with_ones(X), y]), mode="r")[2:, -1]
    return [np.cumsum(effects[::-1] ** 2)[::-1]]


def _forward(X: np.ndarray, y: np.ndarray) -> list[list[float]]:
    """The sweep operator on the products, which is the fastest way if they are well conditioned."""
    products, sums = np.cov(X.T, y) * (len(y) - 1), []
    left = list(range(X.shape[1]))
    while left:
        j = left.pop(np.argmax(products[-1, left] ** 2 / products[left, left]))
        products -= np.outer(products[j], products[j] / products[j, j])
        sums.append(products[-1, -1])
    return [sums]


def _influence(X: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    influence = _ols(X, y).get_influence()
    return [influence.cooks_distance[0], influence.hat_matrix_diag]


def _diagnose(X: Any, y: Any) -> tuple[Any, Any]:
    found = regression.diagnostics(jstat.ols(X, y), X, y)
    return found.cooks_distance, found.leverage


def _one_way(y: np.ndarray, groups: np.ndarray) -> list[float]:
    return [stats.f_oneway(*(y[groups == g] for g in range(_GROUPS))).pvalue]


def _two_way(y: np.ndarray, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    import pandas as pd

    frame = pd.DataFrame({"y": y, "a": a, "b": b})
    fit = statsmodels().formula.ols("y ~ C(a) * C(b)", frame).fit()
    return [statsmodels().stats.anova_lm(fit, typ=2)["PR(>F)"].iloc[:-1]]


def _factors(*levels: int) -> Any:
    return lambda rng, n, _: (rng.normal(size=n), *(rng.integers(0, count, n) for count in levels))


def _equal_slopes(X: Any) -> np.ndarray:
    return np.diff(np.eye(X.shape[1] + 1)[1:4], axis=0)


TASKS = {
    "HC3 `ols`": _sandwich("HC3", {}, {}),
    "HAC `ols`": _sandwich("HAC", {"lags": 4}, {"maxlags": 4}),
    "clustered `ols`": Task(
        _with(lambda rng, n, _: rng.permutation(n) // 10),
        lambda X, y, g: answer(jstat.ols(X, y, clusters=g)),
        {
            "statsmodels": lambda X, y, g: answer(
                _ols(X, y, cov_type="cluster", cov_kwds={"groups": g})
            )
        },
    ),
    "constrained `ols`": Task(
        _linear,
        lambda X, y: answer(jstat.ols(X, y, constraints=(_sum_of_slopes(X), 0))),
        {"statsmodels, on the null space": _constrained},
    ),
    "`gls`": Task(
        _with(lambda rng, n, _: linalg.toeplitz(rng.uniform(0.9, 0.95) ** np.arange(n))),
        lambda X, y, R: answer(jstat.gls(X, y, R)),
        {"statsmodels": lambda X, y, R: answer(statsmodels().GLS(y, with_ones(X), R).fit())},
        small=(60, 5),
        large=(3000, 50),
    ),
    "`gls` with one R for all": Task(
        _linear,
        lambda X, y: answer(jstat.gls(X, y, _autoregressive(len(y)))),
        {
            "statsmodels": lambda X, y: answer(
                statsmodels().GLS(y, with_ones(X), _autoregressive(len(y))).fit()
            )
        },
        large=(1000, 50),
    ),
    "`iv`": Task(
        _instrumented, lambda X, y, Z: answer(jstat.iv(X, y, Z)), {"statsmodels": _two_stage}
    ),
    "`multi_output`": Task(
        lambda rng, n, p: (rng.standard_normal((n, p)), rng.standard_normal((n, _OUTPUTS))),
        lambda X, Y: answer(regression.multi_output(X, Y)),
        {"scikit-learn, no errors": _scikit_learn},
    ),
    "`ols_from_sums`": Task(
        _sums,
        lambda *sums: answer(regression.ols_from_sums(*sums)),
        {"NumPy, by hand": _solve_sums},
        large=(5000, 1000),
    ),
    "`stagewise`": Task(
        _linear, lambda X, y: (regression.stagewise(X, y).rss,), {"NumPy's QR, by hand": _stages}
    ),
    "forward `stagewise`": Task(
        _linear,
        lambda X, y: (regression.stagewise(X, y, forward=True).rss,),
        {"NumPy sweeps, by hand": _forward},
    ),
    "`ols` and `diagnostics`": Task(_linear, _diagnose, {"statsmodels": _influence}),
    "`ols` and `linear_hypothesis`": Task(
        _linear,
        lambda X, y: (inference.linear_hypothesis(jstat.ols(X, y), _equal_slopes(X)).statistic,),
        {"statsmodels": lambda X, y: [_ols(X, y).f_test(_equal_slopes(X)).fvalue]},
    ),
    "one-way `anova`": Task(
        _factors(_GROUPS),
        lambda y, groups: (jstat.anova(y, groups, levels=_GROUPS).pvalue,),
        {"SciPy": _one_way},
        small=(200, 0),
        large=(1_000_000, 0),
    ),
    "two-way `anova`": Task(
        _factors(3, 4),
        lambda y, a, b: (jstat.anova(y, (a, b), levels=(3, 4)).pvalue,),
        {"statsmodels": _two_way},
        small=(200, 0),
        large=(100_000, 0),
    ),
}

ROWS = rows(TASKS)
