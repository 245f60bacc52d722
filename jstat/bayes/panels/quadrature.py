"""`quadrature`, the public face of this package."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jstat.bayes.joint import Joint
from jstat.bayes.panels.integral import Integral, formula, solve
from jstat.bayes.panels.placement import FEWEST
from jstat.bayes.panels.posterior import NodePosterior
from jstat.core.compilation import compiled
from jstat.core.inputs import as_numeric, check_count, float_dtype
from jstat.core.result import deliver
from jstat.dist.univariate import Continuous
from jstat.inference.estimate import estimate
from jstat.inference.fitting.likelihood import Likelihood

_ADAPTIVE_PANELS = 72
_EVEN_PANELS = {1: 32, 2: 12, 3: 6}


def quadrature(
    model: Callable[[Any], Any],
    y: ArrayLike,
    *,
    prior: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    window: Any = None,
    panels: int | None = None,
    freq_weights: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    until: ArrayLike | None = None,
    check: bool = True,
) -> NodePosterior:
    """The posterior of one to three parameters, by Gauss-Legendre rules on panels of 16 nodes.

    For one parameter, the panels find the posterior and adapt to it. A narrow peak that leaves no
    trace on the log density at any node goes unseen. All is differentiable in `y`, the weights, the
    range, and any array that the model or the prior holds, but not in the place of a jump inside
    the range.

    Args:
        model: Maps a number, or a vector `(d,)`, to the law of the data, as for `jstat.mle`.
        y: The data. `freq_weights`, `censored` and `until` are as for `jstat.mle` too.
        prior: As for `laplace`. For a vector it may be a list, with a law for each entry.
        lower: The lower end of each parameter's range. A law's own support always applies. The
            prior is cut off there, and not normalized again.
        upper: The upper end.
        window: A pair (start, stop) between which nearly all the posterior lies, to be covered by
            even panels. A vector of parameters needs one, and takes its shape from it.
        panels: How many there are for each parameter. By default 72, of which at least 28 are
            needed, or in a window 32, 12 or 6 for one, two or three parameters.
        check: Whether a failure outside `jit` and `vmap` raises.

    Raises:
        FitError: With status `NON_FINITE`, `INVALID_INPUT`, `DEGENERATE` if the nodes miss part of
            the posterior, or `NOT_CONVERGED` if they are too far apart for it.

    >>> from jstat import bayes, dist
    >>> found = bayes.quadrature(dist.Normal, [1, 2, 5], prior=dist.Normal(0, 1))
    >>> print(f"{found.params:.6f} {found.stderr:.6f}")
    2.000000 0.500000
    """
    y = as_numeric("y", y, real=False)
    dtype, shape = float_dtype(y), ()
    if window is not None:
        window = as_numeric("window", window).astype(dtype)
        shape = window.shape[1:]
        if window.shape[:1] != (2,) or shape not in ((), (1,), (2,), (3,)):
            raise ValueError(
                "window must be (start, stop), with two numbers or two vectors of at most 3, but "
                f"has shape {window.shape}. For more parameters, use bayes.laplace or a sampler."
            )
        window = window.reshape(2, -1)
    if panels is None:
        panels = _ADAPTIVE_PANELS if window is None else _EVEN_PANELS[window.shape[1]]
    check_count("panels", panels)
    if window is None and panels < FEWEST:
        raise ValueError(f"With no window, panels must be at least {FEWEST}, not {panels}.")
    rows: dict[str, Any] = {"freq_weights": freq_weights, "censored": censored, "until": until}
    try:
        likelihood = Likelihood.of(model, y, np.zeros(shape, dtype), **rows)
    except (IndexError, TypeError) as error:
        if window is None:
            error.add_note("The model got one number. For a vector of parameters, give a window.")
        raise
    joint = Joint.with_prior(likelihood, prior)
    low, high = (_as_end(*end, joint.init) for end in (("lower", lower), ("upper", upper)))
    return deliver(_quadrature(Integral(joint, low, high, window, int(panels))), check)


def _as_end(name: str, value: Any, like: Any) -> Any:
    end = as_numeric(name, {"lower": -np.inf, "upper": np.inf}[name] if value is None else value)
    if end.shape not in ((), like.shape):
        raise ValueError(f"{name} must be a number or have shape {like.shape}, not {end.shape}.")
    return end.astype(like.dtype)


@compiled()
def _quadrature(given: Integral) -> NodePosterior:
    init = given.joint.init
    laws = [law if isinstance(law, Continuous) else None for law in given.joint.laws]
    supports = [(-jnp.inf, jnp.inf) if law is None else law._support() for law in laws]
    low, high = (
        jnp.broadcast_to(jnp.hstack(ends).astype(init.dtype), init.size)
        for ends in zip(*supports, strict=True)
    )
    low, high = (
        jnp.where(given.low <= low, low, given.low),
        jnp.where(given.high >= high, high, given.high),
    )
    integral = Integral(given.joint, low, high, given.window, given.panels)
    diagnosis, fields, _ = estimate(solve, formula, integral)
    fields |= {"prior": None if init.shape else laws[0], "support": jnp.stack([low, high])}
    return NodePosterior(diagnosis, **fields, dimensions=init.shape)
