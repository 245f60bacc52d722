"""The autoregression whose first autocovariances are those of the sample."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jstat.core.compilation import compiled
from jstat.core.precision import eps
from jstat.core.status import Fault, Status
from jstat.inference.covariance import covariance
from jstat.inference.estimate import Found, evaluate
from jstat.inference.sample import Sample
from jstat.inference.summaries.covariances import lagged_sums
from jstat.linalg.cholesky import plain_inverse_root
from jstat.regression.noise import noise_fields
from jstat.timeseries.diagnostics import CONSTANT
from jstat.timeseries.fit import AutoregressionFit
from jstat.timeseries.polynomial.levinson import predict
from jstat.timeseries.polynomial.process import Process
from jstat.timeseries.series import Series, gaps

_SINGULAR = Fault(
    Status.RANK_DEFICIENT,
    "y is so predictable that its autocovariances cannot resolve the coefficients in this dtype. "
    "Lower the order, or use least squares.",
)


@compiled()
def yule_walker(series: Series) -> AutoregressionFit:
    """The fit, with the covariance σ² Γ⁻¹ / n for the Toeplitz matrix Γ of the lags."""
    nobs: Array = jnp.asarray(len(series.y), series.y.dtype)
    return AutoregressionFit(
        nobs=nobs,
        df_resid=nobs - series.width,
        series=series,
        title=f"AR({series.na}) by Yule-Walker",
        stationary=True,
        exact=jnp.array(False),
        **evaluate(_formula, series),
    )


def _formula(series: Series) -> Found:
    y, p, sample = series.y, series.na, Sample.of(series.y)
    n, unit = sample.count, sample.unit
    r = lagged_sums(sample.deviations if series.intercept else y / unit, None, p) / n
    a, _, variances, _ = predict(r)
    noise = noise_fields(variances[-1], unit, n, n, n, None)
    root = plain_inverse_root(r[np.abs(np.arange(p) - np.arange(p)[:, None])])
    resolved = jnp.all(r[0] * jnp.sum(root**2, axis=1) < eps(y, -0.7)) & (variances[-1] > 0)
    params, scales = a, jnp.ones_like(a)
    if series.intercept:
        params, scales = jnp.append(sample.mean * (1 - jnp.sum(a)), a), jnp.append(unit, scales)
        first = jnp.append(1, -sample.mean / unit * jnp.sum(root, axis=0))
        root = jnp.vstack([first, jnp.pad(root, ((0, 0), (1, 0)))])
    stderr, cov = covariance(root, scales * jnp.sqrt(variances[-1] / n))
    checks = {
        gaps("y"): ~jnp.isfinite(sample.center),
        CONSTANT: sample.constant if series.intercept else r[0] == 0,
        _SINGULAR: ~resolved,
    }
    return checks, {
        "params": params,
        "stderr": stderr,
        "cov": cov,
        "loglik": noise["loglik"],
        "process": Process(**series.coefficients(params), sigma=noise["sigma"]),
    }
