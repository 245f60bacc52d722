"""One-way and factorial analysis of variance."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jstat import dist
from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, check_choice, check_count, check_per_row, check_vector
from jstat.core.labels import group_sums
from jstat.core.record import static
from jstat.core.result import deliver
from jstat.core.status import Fault, Status
from jstat.core.tables import number, table
from jstat.inference.estimate import Found, evaluate
from jstat.inference.faults import weight_checks
from jstat.inference.sample import Sample, rounding
from jstat.inference.testing.result import HypothesisTest, rejects
from jstat.linalg.basis import Basis
from jstat.regression.factorial.factors import Factors, Term

_BAD_LABEL = Fault(
    Status.INVALID_INPUT,
    "groups holds NaN, or a code that is not from 0 to levels − 1. Correct it, or give that row a "
    "freq_weights of 0.",
)
_BAD_VARIANCE = Fault(
    Status.INVALID_INPUT, "variances must be finite and not negative, with freq_weights from 1 up."
)
_NO_CONTRAST = Fault(
    Status.RANK_DEFICIENT,
    "Term {index} has nothing to test: its factor has one level, or the other terms span it. "
    "Remove that factor, or lower order.",
)
_EMPTY_CELL = Fault(
    Status.RANK_DEFICIENT,
    "Some cells are empty, which leaves type 3 sums of squares undefined. Use ss_type=2, or lower "
    "order.",
)
_NO_RESIDUAL = Fault(
    Status.DEGENERATE,
    "The model leaves no residual degrees of freedom. Get more rows, or with one row in each cell, "
    "lower order to leave out the interactions.",
)
_NO_SPREAD = Fault(
    Status.DEGENERATE,
    "The model fits y exactly, at least to within rounding, so there is no spread to test against.",
)


class AnovaTable(HypothesisTest):
    """An F test for each term. With several factors the fields have an axis for the `terms`.

    Attributes:
        sum_squares: The term's sum of squares. Its degrees of freedom are `df[..., 0]`.
        rss: The residual sum of squares, on `df[..., 1]`.
        terms: The terms' names.
    """

    sum_squares: Array
    rss: Array
    terms: tuple[str, ...] = static()

    def summary(self, *, level: float = 0.95) -> str:
        """The table, or for a batch, how often each term rejects at size 1 − `level`."""
        if self.status.ndim or not self.ok:
            return super().summary(level=level)
        pairs = np.asarray(self.df).reshape(-1, 2)
        df, squares = np.append(pairs[:, 0], pairs[0, 1]), np.append(self.sum_squares, self.rss)
        columns = {
            "df": [f"{count:,.10g}" for count in df],
            "sum of squares": squares,
            "mean square": squares / df,
            "F": [*map(number, np.ravel(self.statistic)), ""],
            "p-value": [*(number(p, 3) for p in np.ravel(self.pvalue)), ""],
        }
        return f"{self.title}\n\n{table([*self.terms, 'residual'], columns)}"

    def _rejections(self, level: float) -> str:
        rates = rejects(np.asarray(self.pvalue)[np.asarray(self.ok)], level).mean(axis=0)
        return "\n\n" + table(self.terms, {f"rejection rate at size {1 - level:.4g}": rates})


def anova(
    y: ArrayLike,
    groups: Any,
    *,
    ss_type: int = 2,
    order: int | None = None,
    levels: int | tuple[int, ...] | None = None,
    freq_weights: ArrayLike | None = None,
    variances: ArrayLike | None = None,
    check: bool = True,
) -> AnovaTable:
    """Test each factor and interaction by F = (its sum of squares / its df) / (RSS / residual df).

    The noise must have one variance in all groups. A level with no rows does not count. The table
    is differentiable in `y`, `freq_weights` and `variances`.

    Args:
        y: The response, `(n,)`.
        groups: An integer label for each row, `(n,)`. For several factors, a column for each,
            `(n, f)`, or a tuple of such vectors, or a dict or data frame that names them.
        ss_type: What a term is adjusted for: 1, the terms before it; 2, those that do not contain
            it; 3, all others, in contrasts that sum to zero. They agree if the cells are balanced.
        order: The most factors in an interaction. 1 fits main effects alone. The default is all.
        levels: The number of levels of each factor, whose labels must then count from 0. It is
            needed when `groups` is traced.
        freq_weights: How often each row occurs, `(n,)`. A row with weight 0 may hold NaN.
        variances: For data in summary form, where each `y` is the mean of `freq_weights` values:
            their sample variance, `(n,)`.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `RANK_DEFICIENT` or `DEGENERATE`.

    >>> import jstat
    >>> test = jstat.anova([1, 2, 3, 2, 3, 4, 6, 7, 8], [0, 0, 0, 1, 1, 1, 2, 2, 2])
    >>> print(f"{test.statistic:.1f} {test.pvalue:.6f}")
    21.0 0.001953
    """
    check_choice("ss_type", ss_type, (1, 2, 3))
    y, freq_weights, variances = as_floats(y=y, freq_weights=freq_weights, variances=variances)
    check_vector("y", y, freq_weights)
    check_per_row(len(y), {"variances": variances})
    if variances is not None and freq_weights is None:
        raise ValueError("variances needs freq_weights, the number of values behind each mean.")
    factors = Factors.of(groups, levels, len(y))
    order = len(factors.levels) if order is None else order
    check_count("order", order)
    return deliver(_anova(y, factors, freq_weights, variances, ss_type, int(order)), check)


@compiled(static_argnums=(4, 5))
def _anova(
    y: Array, factors: Factors, counts: Any, variances: Any, ss_type: int, order: int
) -> AnovaTable:
    terms = factors.terms(order)
    fields = evaluate(functools.partial(_formula, terms, ss_type), y, factors, counts, variances)
    title = "Analysis of variance" + f", type {ss_type}" * (len(terms) > 1)
    return AnovaTable(**fields, title=title, terms=tuple(map(factors.name, terms)))


def _formula(
    terms: list[Term], ss_type: int, y: Array, factors: Factors, counts: Any, variances: Any
) -> Found:
    sample, (cell, codes) = Sample.of(y, counts), factors.cells()
    shares = jnp.broadcast_to(sample.shares, y.shape)
    weights, totals = (group_sums(v, cell, len(codes[0])) for v in (shares, shares * sample.z))
    means = totals / jnp.where(weights == 0, 1, weights)
    within = sample.average((sample.z - means[cell]) ** 2)
    checks = weight_checks(freq_weights=counts) | sample.checks("y")
    checks[_BAD_LABEL] = jnp.any(factors.invalid() & (shares != 0))
    if variances is not None:
        spread = (counts != 0) & (counts != 1)  # one value alone has no variance to give
        variances = jnp.where(spread, variances, 0) / sample.unit / sample.unit
        within += (counts - 1) @ variances / sample.count
        valid = (variances >= 0) & (variances < jnp.inf) & (counts > 1)
        checks[_BAD_VARIANCE] = jnp.any(spread & ~valid)

    if len(terms) == 1:
        rank = jnp.sum(weights != 0)
        squares, df, misfit = weights @ (means - jnp.sum(totals)) ** 2, rank - 1, 0 * within
    else:
        columns, widths = zip(*(factors.columns(t, codes, weights) for t in terms), strict=True)
        squares, df, misfit, rank = _decompose(terms, ss_type, columns, weights, means)
        checks[_EMPTY_CELL] = (ss_type == 3) & (rank <= sum(widths))
    df, df_resid, residual = (
        df.astype(y.dtype),
        sample.count - rank.astype(y.dtype),
        within + misfit,
    )
    statistic, units = squares / df / (residual / df_resid), sample.count * sample.unit
    checks |= {
        _NO_CONTRAST: jnp.atleast_1d(df < 1),
        _NO_RESIDUAL: df_resid <= 0,
        _NO_SPREAD: residual <= (2 * rounding(sample.size) / sample.unit) ** 2,
    }
    return checks, {
        "statistic": statistic,
        "df": jnp.stack(jnp.broadcast_arrays(df, df_resid), axis=-1),
        "pvalue": dist.F(df, df_resid).sf(statistic),
        "sum_squares": squares * units * sample.unit,
        "rss": residual * units * sample.unit,
    }


def _decompose(
    terms: list[Term], ss_type: int, columns: Sequence[Array], weights: Array, means: Array
) -> tuple[Array, ...]:
    """Each term's share of the cell means and its rank, and the whole model's misfit and rank."""
    owner = np.repeat(np.arange(len(terms)), [c.shape[1] for c in columns])
    adjusts = {
        1: lambda other, term: terms.index(other) < terms.index(term),
        2: lambda other, term: not set(term) <= set(other),
        3: lambda other, term: other != term,
    }[ss_type]
    # Each term is tested by a factorization with what it is adjusted for first, and itself next.
    places = np.array([[0 if adjusts(o, t) else 1 if o == t else 2 for o in terms] for t in terms])
    orders = np.argsort(places[:, owner], axis=1, kind="stable")
    own = owner[orders] == np.arange(len(terms))[:, None]
    design = jnp.hstack(columns)

    def fit(order: Array, own: Array) -> tuple[Array, ...]:
        basis = Basis.of(design[:, order], weights, intercept=True, has_absent_rows=True)
        effects, rest = basis.project(means)
        squares, df = jnp.sum(own * effects[1:] ** 2), jnp.sum(own & ~basis.aliased[1:])
        return squares, df, weights @ rest**2, basis.rank

    squares, df, misfit, rank = jax.vmap(fit)(jnp.asarray(orders), jnp.asarray(own))
    return squares, df, misfit[-1], rank[-1]
