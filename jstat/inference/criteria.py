"""Criteria that weigh how well a model fits against how many parameters, k, it spends."""

import jax.numpy as jnp
from jax import Array


def akaike(loglik: Array, k: Array) -> Array:
    """2k − 2 loglik."""
    return 2 * k - 2 * loglik


def schwarz(loglik: Array, k: Array, nobs: Array) -> Array:
    """k log n − 2 loglik."""
    return jnp.log(nobs) * k - 2 * loglik


def generalized_cv(rss: Array, nobs: Array, df_resid: Array) -> Array:
    """(rss / n) / (1 − k/n)², with `df_resid` = n − k. It is infinite if that is not positive."""
    return _per_df(_per_df(rss, df_resid) * nobs, df_resid)


def final_prediction_error(rss: Array, nobs: Array, df_resid: Array) -> Array:
    """(rss / n) (n + k) / (n − k), which is infinite in the same case."""
    return _per_df(rss * (2 - df_resid / nobs), df_resid)


def adjusted_r_squared(r_squared: Array, df_total: Array, df_resid: Array) -> Array:
    """1 − (1 − R²) df_total / df_resid."""
    return 1 - (1 - r_squared) * df_total / df_resid


def _per_df(value: Array, df: Array) -> Array:
    return jnp.where(df <= 0, jnp.inf, value / jnp.where(df <= 0, 1, df))
