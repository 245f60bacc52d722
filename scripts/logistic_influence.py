"""Which rows of a large logistic regression move a coefficient most?

Simulate data, and plant a few rows that lie far out and have the wrong label. Rank all the rows by
one backward pass, and confirm the top ones by refitting without each.
"""

import argparse
import functools
import time

import numpy as np

import jstat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=100_000)
parser.add_argument("--columns", type=int, default=10)
parser.add_argument("--planted", type=int, default=5)
parser.add_argument("--top", type=int, default=10, help="how many rows to confirm")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

rng = np.random.default_rng(options.seed)
X = rng.normal(size=(options.rows, options.columns))
y = (X @ np.linspace(1, -0.5, options.columns) > rng.logistic(size=options.rows)).astype(float)
planted = rng.choice(options.rows, options.planted, replace=False)
X[planted, 0], y[planted] = rng.uniform(6, 9, options.planted), 0

logistic = functools.partial(jstat.glm, family="binomial")

start = time.perf_counter()
found = jstat.selection.influence(logistic, X, y, of=lambda fit: fit.coef[0])
top = np.asarray(found.ranking)[: options.top]
seconds = time.perf_counter() - start
print(f"First slope {found.value:.5f}, infinitesimal-jackknife error {found.stderr:.5f}")
print(f"Ranked {options.rows:,} rows in {seconds:.1f} s, compilation included\n")

print(f"{'row':>8}  {'predicted':>11}  {'by refit':>11}  {'ratio':>6}")
for row in top:
    refit = logistic(X, y, freq_weights=np.arange(options.rows) != row)
    predicted, actual = float(found.effects[row]), float(refit.coef[0] - found.value)
    mark = "  planted" * (row in planted)
    print(f"{row:8}  {predicted:11.4e}  {actual:11.4e}  {predicted / actual:6.3f}{mark}")
print(f"\nPlanted rows among the top {len(top)}: {np.isin(planted, top).sum()} of {len(planted)}")
