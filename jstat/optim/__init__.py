"""Optimizers for `optimizer=`, as optax transformations. Any optax optimizer will also do."""

from jstat.optim.marquardt import levenberg_marquardt
from jstat.optim.second_order import fisher_scoring, newton

__all__ = ["fisher_scoring", "levenberg_marquardt", "newton"]
