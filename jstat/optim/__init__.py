"""Optimizers for `optimizer=`, as optax transformations. Any optax optimizer will also do."""

from jstat.optim.marquardt import levenberg_marquardt
from jstat.optim.perceptron_rule import perceptron
from jstat.optim.proximal import coordinate_descent, duality_gap, proximal_gradient, soft_threshold
from jstat.optim.second_order import fisher_scoring, newton

__all__ = [
    "coordinate_descent",
    "duality_gap",
    "fisher_scoring",
    "levenberg_marquardt",
    "newton",
    "perceptron",
    "proximal_gradient",
    "soft_threshold",
]
