import jax.numpy as jnp
import numpy as np

import jstat
from jstat import Status
from tests.contract.case import Case, Units

AT = np.array([-0.2, 0.3, 0.8])


def curve(rng, n):
    x = rng.uniform(0, 1, n)
    return {"X": x, "y": rng.normal(np.sin(5 * x), 0.2), "df": 5.0}


def spline(data, **options):
    rest = {name: value for name, value in data.items() if name != "X"}
    return jstat.smoothing_spline(data["X"], **rest, **options)


def spline_numbers(fit):
    fields = jnp.stack([fit.penalty, fit.sigma, fit.loo, fit.loglik])
    return jnp.append(fit.predict(AT.astype(fit.sigma.dtype)), fields)


def ratio(top, bottom, freq_weights):
    """A user's own estimator, which is small, so that its third derivatives compile quickly."""
    top, bottom = (jnp.where((freq_weights != 0) | (abs(v) < 1e9), v, 0) for v in (top, bottom))
    return (freq_weights @ top) / (freq_weights @ bottom)


def influence(data, **options):
    weights = data.get("freq_weights")
    return jstat.selection.influence(
        ratio, data["top"], data["bottom"], freq_weights=weights, **options
    )


def changed(name, factor=1.0, shift=0.0):
    return lambda data: data | {name: data[name] * factor + shift}


CASES = {
    "smoothing_spline": Case(
        "smoothing_spline",
        spline,
        curve,
        lambda data: data | {"X": np.ones_like(data["X"])},
        Status.RANK_DEFICIENT,
        (
            Units(changed("X", 3e-20), lambda fit: fit.penalty, 27e-60),
            Units(changed("X", 3e-20), lambda fit: fit.loo, tolerance=1e-11),
            Units(changed("X", shift=1e6), lambda fit: fit.loo),
            Units(changed("y", 7e100), lambda fit: fit.predict(AT), 7e100, 1e-11),
            Units(changed("y", shift=1e6), lambda fit: fit.sigma),
        ),
        spline_numbers,
    ),
    "influence": Case(
        "selection.influence",
        influence,
        lambda rng, n: {"top": rng.normal(3, 1, n), "bottom": rng.uniform(1, 2, n)},
        changed("bottom", 0.0),
        Status.NON_FINITE,
        (
            Units(changed("top", 1e-170), lambda found: found.stderr, 1e-170, 1e-12),
            Units(changed("top", 3.0), lambda found: found.effects, 3, 1e-10),
        ),
        # Row 2 is present twice in the test of repeated rows, where it comes second and third.
        lambda found: jnp.stack([found.value, found.stderr, found.effects[2]]),
    ),
}
