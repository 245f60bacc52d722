"""Two traced functions share compiled code exactly when they compute the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jstat.core.program import trace


def with_slope(slope):
    fn = jax.custom_jvp(jnp.floor)  # noqa: TID251
    fn.defjvps(lambda dot, _, x: slope * dot)
    return fn


def with_table(scale):
    table = scale * np.arange(3.0)
    return jax.jit(lambda x: x * table)


VARIANTS = {
    "literal": lambda c: lambda x: x * c,
    "parameter": lambda c: lambda x: x ** int(c),
    "loop body": lambda c: lambda x: jax.lax.fori_loop(0, 3, lambda _, v: v + c, x),
    "branch": lambda c: lambda x: jax.lax.cond(x > 0, lambda: x + c, lambda: x),
    "wiring": lambda c: lambda x: x - jnp.exp(x) if c == 2 else jnp.exp(x) - x,
    "structure": lambda c: lambda x: {f"{c}": x},
    "derivative rule": with_slope,
    "library rule": lambda c: lambda x: c * jax.nn.relu(x),
}


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_code_is_equal_only_for_the_same_computation(make):
    assert len({trace(make(c), 1.0).code for c in (2.0, 2.0, 3.0)}) == 2


def test_the_constants_of_an_inner_jit_are_never_assumed_equal():
    assert trace(with_table(2.0), 1.0).code != trace(with_table(3.0), 1.0).code


def test_closed_over_arrays_are_arguments():
    first, second = (trace(lambda x, v=v: x * v, 1.0) for v in (np.ones(2), np.arange(2.0)))
    assert first.code == second.code
    assert second(3.0).tolist() == [0, 3]
