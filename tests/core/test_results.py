import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest

import jstat
from jstat.core.tables import entry_names, number


def test_check_counts_a_batchs_failures_and_explains_the_first():
    xs = np.array([[0, 1, 2], [0, np.nan, 2], [1, 1, 1], [2, 2, 2]])
    fits = jax.vmap(jstat.ols, (0, None))(xs, np.array([1.0, 2, 4]))
    expected = r"3 of 4 fits failed \(1 non finite, 2 rank deficient\). The first is at \[1\]: col"
    with pytest.raises(jstat.FitError, match=expected) as error:
        jstat.check(fits)
    copy = pickle.loads(pickle.dumps(error.value))
    assert (str(copy), copy.status) == (str(error.value), jstat.Status.NON_FINITE)
    first = jax.tree.map(lambda leaf: leaf[:1], fits)
    assert jstat.check(first) is first


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.5000"),
        (-12.345678, "-12.35"),
        (999.99, "1000"),
        (123456.7, "123457"),
        (3e-9, "3.000e-09"),
        (np.nan, "nan"),
    ],
)
def test_numbers_in_tables(value, text):
    assert number(value) == text


def test_names_of_a_pytrees_entries():
    assert entry_names({"b": np.zeros(2), "a": {"c": 1.0}}) == ["a.c", "b[0]", "b[1]"]
    assert entry_names((1.0, np.zeros((1, 1)))) == ["params[0]", "params[1][0, 0]"]


@pytest.mark.parametrize(("setting", "dtype"), [(None, "float64"), ("0", "float32")])
def test_importing_turns_x64_on_unless_the_environment_decides(setting, dtype):
    program = """
import jax, jstat, numpy as np
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
x = np.arange(9)
simulate = lambda key: jstat.dist.StudentT(5, loc=2 * x).sample(key)
methods = {"ols": lambda y: jstat.ols(x, y)}
study = jstat.study(simulate, methods, key=jax.random.key(0), replicates=2000, truth=[0, 2])
bias, error = study.measure("bias")
assert (abs(bias) < 4 * error).all()
assert np.isclose(jstat.ols(x * 2**32, x).coef[0], 2.0**-32, atol=0)
print(bias.dtype)
"""
    environment = {k: v for k, v in os.environ.items() if k != "JAX_ENABLE_X64"}
    environment |= {"JAX_ENABLE_X64": setting} if setting else {}
    command = [sys.executable, "-W", "error::UserWarning", "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert done.stdout.strip() == dtype, done.stderr


@pytest.mark.timeout(60)
def test_overlapping_batched_solves_do_not_deadlock():
    """They do on the releases of jaxlib that pyproject.toml excludes."""
    A, b = np.tile(np.eye(5), (16_384, 1, 1)), np.ones((16_384, 5, 1))
    solutions = jax.jit(lambda A, b: [jax.numpy.linalg.solve(s * A, b) for s in (1, 2, 4)])(A, b)
    assert [float(x.mean()) for x in solutions] == [1, 0.5, 0.25]


def test_a_reused_buffer_does_not_change_a_fit_in_flight():
    x = np.linspace(0, 1, 50_000)
    memory = np.empty(len(x) + 8)
    y = memory[-memory.ctypes.data % 64 // 8 :][: len(x)]  # aligned, so JAX would read it in place
    fits = []
    for slope in range(10):
        y[:] = slope * x
        fits.append(jstat.ols(x, y, check=False).coef[0])
        fits.append(jstat.mle(jstat.dist.Normal, y, 0.0, check=False).params * 2)
        fits.append(
            jstat.mle(lambda m: jstat.dist.Normal(m - y), x, 0.0, check=False).params * 2 - 1
        )
    np.testing.assert_allclose(fits, np.repeat(range(10), 3), atol=1e-9)


def test_a_traced_level_out_of_range_gives_nan():
    fit = jstat.ols([0, 1, 2], [1, 2, 4])
    assert np.isnan(jax.vmap(fit.conf_int)(np.array([-0.5, 95]))).all()
