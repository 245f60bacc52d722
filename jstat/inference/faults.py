"""Faults of the data that every row-wise estimator looks for."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.linalg.cholesky import unit_scale
from jstat.linalg.products import irregular


def weight_checks(**weights: Array | None) -> dict[Fault, Array]:
    """The checks on each vector of weights that was given."""
    checks: dict[Fault, Array] = {}
    for name, values in weights.items():
        if values is not None:
            checks |= {
                Fault(
                    Status.NON_FINITE, f"{name} holds NaN or infinity. Give such rows weight 0."
                ): ~jnp.all(jnp.isfinite(values)),
                Fault(
                    Status.INVALID_INPUT, f"{name} has a negative value. Weights must be 0 or more."
                ): jnp.any(values < 0),
                Fault(
                    Status.INVALID_INPUT, f"{name} is all zero. Give some rows a positive weight."
                ): jnp.all(values == 0),
            }
    return checks


def row_checks(freq_weights: Array | None, **rows: Array) -> dict[Fault, Array]:
    """The checks on the weights, and that each array is finite in the rows that are present."""
    checks = weight_checks(freq_weights=freq_weights)
    for name, values in rows.items():
        bad = ~jnp.isfinite(values).reshape(len(values), -1).all(axis=1)
        checks[non_finite(name)] = jnp.any(
            bad if freq_weights is None else bad & (freq_weights != 0)
        )
    return checks


def matrix_checks(name: str, matrix: Array) -> dict[Fault, Array]:
    """The checks that a covariance, or a matrix of products, is finite and symmetric."""
    # Two products with an irregular vector show both faults, and cost far less than a transpose.
    size, n = jnp.abs(jnp.diagonal(matrix)), len(matrix)
    scale = lax.rsqrt(jnp.where(size > 0, size, 1))
    probe = scale * irregular(matrix)
    gap = scale * jnp.abs(matrix @ probe - probe @ matrix)
    lopsided = jnp.any(gap > eps(matrix, 0.5) + 4 * n * eps(matrix))
    return {
        Fault(Status.NON_FINITE, f"{name} holds NaN or infinity."): ~jnp.isfinite(jnp.sum(gap)),
        Fault(Status.INVALID_INPUT, f"{name} is not symmetric. Give both triangles."): lopsided,
    }


def semidefinite_checks(name: str, matrix: Array) -> dict[Fault, Array]:
    """`matrix_checks`, and that no variance is negative by more than rounding can explain."""
    scale, n = unit_scale(matrix), len(matrix)
    slack = eps(matrix, 0.75) * n**0.5 * jnp.eye(n, dtype=matrix.dtype)
    lower = lax.linalg.cholesky((matrix * scale * scale[:, None] + slack).T, symmetrize_input=False)
    stray = jnp.any((jnp.diagonal(matrix) == 0) & (matrix != 0))
    message = f"{name} is not positive semi-definite: it gives some combination a negative value."
    fault = Fault(Status.NOT_POSITIVE_DEFINITE, f"{message} Correct it.")
    return matrix_checks(name, matrix) | {fault: stray | ~(lower[-1, -1] > 0)}


def checked_law(law: Any) -> Any:
    """What a model returned, if it will do as a law."""
    if not hasattr(law, "log_prob"):
        raise ValueError(f"model must return a law, with a log_prob method, not {law!r}.")
    return law


def coarse_loglik(loglik: Array, statistic: Array) -> dict[Fault, Array]:
    """The check that rounding in a log-likelihood is small beside a ratio's `statistic`."""
    message = (
        "The log-likelihood is so large that its rounding error swamps the differences that "
        "matter. Use float64."
    )
    coarse = eps(loglik) * jnp.abs(loglik) > jnp.maximum(0.01, 1e-3 * statistic)
    return {Fault(Status.DEGENERATE, message): coarse}


def non_finite(what: str) -> Fault:
    """The fault of data that are missing or infinite."""
    return Fault(
        Status.NON_FINITE,
        f"{what} holds NaN or infinity. Remove those rows, or give them a freq_weights of 0.",
    )


def not_converged(advice: str) -> Fault:
    """The fault of a fit that used up its steps."""
    return Fault(Status.NOT_CONVERGED, f"The fit did not converge within max_steps. {advice}")
