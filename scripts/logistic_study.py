"""How close does logistic regression come to its Cramér-Rao bound on a real design?

Fit a model of the vote in the 1996 American National Election Studies, take that fit as the truth,
and refit data sets simulated from it.
"""

import argparse
import time
from pathlib import Path

import jax
import numpy as np

import jstat
from jstat import dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--replicates", type=int, default=100_000)
replicates = parser.parse_args().replicates

survey = np.genfromtxt(Path(__file__).parent / "data" / "anes1996.csv", delimiter=",", names=True)
columns = ["conservatism", "age", "education", "income", "tv_news"]
X, names = np.column_stack([survey[name] for name in columns]), ["intercept", *columns]


def model(params: jax.Array) -> dist.Law:
    return dist.Bernoulli(logits=params[0] + X @ params[1:])


def logistic(y: jax.Array) -> jstat.Fit:
    return jstat.glm(X, y, family="binomial")


fit = logistic(survey["vote"])
print(fit.summary(names=names), end="\n\n")

start = time.perf_counter()
study = jstat.study(
    model(fit.params).sample,
    {"maximum likelihood": logistic},
    key=jax.random.key(0),
    replicates=replicates,
    truth=fit.params,
)
seconds = time.perf_counter() - start
print(study.summary(names=names), end="\n\n")

bound = np.diag(jstat.cramer_rao(model, fit.params).cov)
print(f"{'':12}  {'variance':>10}  {'Cramér-Rao':>10}  {'ratio':>13}")
for name, variance, error, least in zip(names, *study.measure("variance"), bound, strict=True):
    ratio = f"{variance / least:.3f} ({error / least:.3f})"
    print(f"{name:12}  {variance:10.3e}  {least:10.3e}  {ratio}")

device = jax.devices()[0].device_kind
print(f"\n{replicates / seconds:,.0f} replicates per second on {device}, compilation included")
