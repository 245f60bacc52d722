import jax
import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jstat


def test_the_sums_that_a_gpu_uses_give_the_same_fits(monkeypatch):
    """This module starts and ends with empty caches, so the fits here are traced afresh."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    data = sm.datasets.spector.load_pandas()
    design, counts = sm.add_constant(data.exog), 1 + np.arange(32) % 3
    repeated = np.repeat(np.arange(32), counts)
    X, y = design.iloc[repeated], data.endog.iloc[repeated]
    for fit, oracle in [
        (jstat.ols(data.exog, data.endog, freq_weights=counts), sm.OLS(y, X).fit()),
        (
            jstat.glm(data.exog, data.endog, freq_weights=counts, family="binomial"),
            sm.Logit(y, X).fit(disp=0),
        ),
    ]:
        assert_allclose([fit.params, fit.stderr], [oracle.params, oracle.bse], 1e-8)
        assert_allclose(fit.loglik, oracle.llf, 1e-12)
