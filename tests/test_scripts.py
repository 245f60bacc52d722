"""The main job and the benchmark's harness run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

SCRIPTS = Path(__file__).parents[1] / "scripts"


def run(script, *arguments):
    command = [sys.executable, SCRIPTS / script, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=280)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_main_job():
    output = run("logistic_study.py", "--replicates", "20000")
    data = sm.datasets.anes96.load_pandas().data
    X = sm.add_constant(data[["selfLR", "age", "educ", "income", "TVnews"]])
    oracle = sm.Logit(data["vote"], X).fit(disp=0)
    fit, _, bound = (line.split() for line in re.findall("^conservatism .*", output, re.M))
    assert_allclose(
        np.array(fit[1:3], float), [oracle.params["selfLR"], oracle.bse["selfLR"]], 1e-3
    )
    assert_allclose(float(bound[2]), oracle.bse["selfLR"] ** 2, 1e-3)
    assert 1 < float(bound[3]) < 1.1
    assert "failures: none" in output
    assert "replicates per second" in output


def test_a_row_of_the_benchmark_agrees_with_its_peer():
    output = run("benchmark", "eager OLS", "--rounds", "1", "--n", "30")
    assert "statsmodels" in output
    assert "differ" not in output
