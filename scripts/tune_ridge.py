"""Does a ridge penalty for each feature, tuned by gradient, beat the best single one?

A tenth of the features carry the signal, and the noise has variance 1. The tuning sees the training
rows alone. The single penalty is given an edge: it is the one with the least test error.
"""

import argparse

import jax
import numpy as np

import jstat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--features", type=int, default=100)
parser.add_argument("--rows", type=int, default=400)
parser.add_argument("--test-rows", type=int, default=20_000)
parser.add_argument("--steps", type=int, default=50)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

rng, p = np.random.default_rng(options.seed), options.features
truth = rng.choice([-1.0, 1.0], p) * (np.arange(p) % 10 == 0)


def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.standard_normal((rows, p))
    return X, rng.normal(X @ truth)


(X, y), (X_test, y_test) = draw(options.rows), draw(options.test_rows)


def test_error(params: jax.Array) -> float:
    intercept, *slopes = np.asarray(params)
    return np.mean((y_test - intercept - X_test @ slopes) ** 2)


grid = np.logspace(-2, 4, 61)
fits = jax.jit(jax.vmap(lambda penalty: jstat.ridge(X, y, penalty).params))(grid)
errors = [test_error(params) for params in np.asarray(fits)]

tuned = jstat.selection.tune(jstat.ridge, X, y, init=np.full(p, 10.0), steps=options.steps)
signal, noise = (np.median(np.asarray(tuned.best)[rows]) for rows in (truth != 0, truth == 0))
print(tuned.summary())
print(f"median penalty: {signal:.3g} where there is signal, {noise:.3g} elsewhere", end="\n\n")

print(f"{'':24}  test error")
print(f"{f'one penalty, {grid[np.argmin(errors)]:.3g}':24}  {min(errors):10.4f}")
print(f"{f'{p} tuned penalties':24}  {test_error(tuned.fit.params):10.4f}")
print(f"{'the true coefficients':24}  {test_error(np.append(0, truth)):10.4f}")
