import jax
import jax.numpy as jnp
import numpy as np

from jstat import Status, directional, dist
from tests.contract.case import Case, Units

TURN = np.linalg.qr(np.arange(9.0).reshape(3, 3) ** 2 + 1)[0]


@jax.jit
def _unit(x):
    """The rows over their lengths, since finite differences leave the sphere. Junk stays junk."""
    usable = jnp.abs(x) < 1e9
    rows = jnp.where(usable, x, 1)
    return jnp.where(usable, rows / jnp.linalg.norm(rows, axis=1, keepdims=True), x)


def _on_sphere(x):
    return _unit(x if isinstance(x, jax.Array) else np.asarray(x))


def _fit(data, **options):
    return directional.fit(**data | {"x": _on_sphere(data["x"])}, **options)


def _posterior(data, **options):
    law = dist.VonMisesFisher(natural=data["prior"])
    return directional.posterior(**data | {"y": _on_sphere(data["y"]), "prior": law}, **options)


def _turned(*names):
    return lambda data: data | {name: data[name] @ TURN for name in names}


CASES = {
    "directional fit": Case(
        "directional.fit",
        _fit,
        lambda rng, n: {"x": rng.normal([1, 2, -1], size=(n, 3))},
        lambda data: data | {"x": 0 * data["x"] + 1},
        Status.DEGENERATE,
        (Units(_turned("x"), lambda r: [r.concentration, r.loglik, r.angular_stderr]),),
    ),
    "directional posterior": Case(
        "directional.posterior",
        _posterior,
        lambda rng, n: {
            "y": rng.normal([1, 2, -1], size=(n, 3)),
            "concentration": rng.uniform(0.5, 3, n),
            "prior": rng.normal(size=3),
        },
        lambda data: data | {"concentration": -data["concentration"]},
        Status.INVALID_INPUT,
        (Units(_turned("y", "prior"), lambda r: [r.concentration, r.log_evidence]),),
    ),
    "rotation": Case(
        "directional.rotation",
        lambda data: directional.rotation(data["p"]),
        lambda rng, n: {"p": rng.normal(0, 0.7, (n, 3))},
        exempt={
            "result": "It returns a bare array.",
            "failure": "Every finite vector is a rotation.",
            "units": "Angles are in radians.",
            "weights": "Each row is mapped on its own.",
        },
    ),
}
