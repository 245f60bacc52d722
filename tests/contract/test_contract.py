"""What every estimator promises, checked over the registry. docs/transforms.md states it."""

import dataclasses
import inspect
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jstat
from tests.contract.registry import CASES, NOT_ESTIMATORS, numbers

N = 48


def cases(point=None):
    names = [name for name, case in CASES.items() if point not in case.exempt]
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


def draw(case, seed=0, n=N):
    return case.draw(np.random.default_rng(seed), n)


def draw_weighted(case):
    data = draw(case)
    if "weights" not in case.exempt:
        data["freq_weights"] = np.random.default_rng(1).uniform(0.5, 2, N)
    return data


def stack(*datasets):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *datasets)


def values(case):
    return lambda data: numbers(case.call(data))


def total(case):
    """A scalar that depends on every estimate."""
    return lambda data: jnp.sum(jnp.sin(values(case)(data) / 4))


def test_every_public_estimator_is_registered():
    public = {name for name in jstat.__all__ if inspect.isfunction(getattr(jstat, name))}
    assert public - NOT_ESTIMATORS == {case.estimator for case in CASES.values()}


# 1. Pure


@cases("result")
def test_result_is_a_frozen_pytree_that_pickles(case):
    result = case.call(draw(case))
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.cov = None
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(numbers(copy), numbers(result))
    assert copy.summary() == result.summary()


@cases()
def test_options_are_keyword_only(case):
    for parameter in inspect.signature(getattr(jstat, case.estimator)).parameters.values():
        assert (parameter.default is parameter.empty) or parameter.kind is parameter.KEYWORD_ONLY


@cases()
def test_new_values_do_not_recompile(case, compilations):
    steps = "max_steps" in inspect.signature(getattr(jstat, case.estimator)).parameters
    case.call(draw(case, 0), **{"max_steps": 50} if steps else {})
    compilations.clear()
    case.call(draw(case, 1), **{"max_steps": 60} if steps else {})
    assert not compilations


@cases()
def test_lists_integers_booleans_and_pandas_are_accepted(case):
    data = draw(case)
    data["X"] = (data["X"] > 0).astype(float)
    expected = values(case)(data)
    for convert in (np.ndarray.tolist, lambda v: pd.DataFrame(v) if v.ndim == 2 else pd.Series(v)):
        assert_allclose(values(case)({k: convert(v) for k, v in data.items()}), expected, 1e-12)
    for dtype in (np.int32, bool):
        assert_allclose(values(case)(data | {"X": data["X"].astype(dtype)}), expected, 1e-12)


# 2. Eager, jit and vmap agree


@cases()
def test_eager_jit_and_vmap_agree(case):
    datasets = [draw(case, seed) for seed in range(3)]
    expected = np.stack([values(case)(data) for data in datasets])
    assert_allclose(jax.jit(values(case))(datasets[0]), expected[0], 1e-10, 1e-13)
    assert_allclose(jax.vmap(values(case))(stack(*datasets)), expected, 1e-10, 1e-13)


@cases("result")
def test_a_batched_result_has_working_methods(case):
    datasets = [draw(case, seed) for seed in range(2)]
    batch = jax.vmap(jax.vmap(case.call))(stack(*[stack(*datasets)] * 3))
    single = case.call(datasets[1])
    assert batch.ok.shape == (3, 2)
    assert "6 " in batch.summary()
    fields = "stderr cov pvalues statistic aic bic df_resid coef intercept rank rss identified"
    for name in filter(lambda name: hasattr(single, name), fields.split()):
        assert_allclose(getattr(batch, name)[2, 1], getattr(single, name), 1e-10, 1e-13)
    if hasattr(single, "conf_int"):
        assert_allclose(batch.conf_int(0.9)[2, 1], single.conf_int(0.9), 1e-10)
    if hasattr(single, "predict"):
        new = {name: value for name, value in datasets[0].items() if name in ("X", "offset")}
        assert_allclose(batch.predict(**new)[2, 1], single.predict(**new), 1e-10)


# 3. Differentiable


@cases()
def test_derivatives_match_finite_differences(case):
    data, rng = draw_weighted(case), np.random.default_rng(2)
    if case.estimator == "glm":  # finite differences must stay in the range of y
        data["y"] = 0.1 + 0.8 * data["y"]
    direction = {name: rng.normal(size=value.shape) for name, value in data.items()}

    def moved(h):
        return {name: value + h * direction[name] for name, value in data.items()}

    def difference(fn, h=1e-4):
        samples = (fn(moved(step * h)) for step in (-2, -1, 1, 2))
        return jax.tree.map(lambda a, b, c, d: (a - 8 * b + 8 * c - d) / (12 * h), *samples)

    forward = jax.jit(lambda data: jax.jvp(values(case), (data,), (direction,))[1])(data)
    assert_allclose(forward, difference(jax.jit(values(case))), 1e-6, 1e-8)

    def along(data):
        gradient = jax.grad(total(case))(data)
        return sum(jnp.vdot(gradient[name], direction[name]) for name in data)

    slope = jax.jit(along)
    assert_allclose(slope(data), jnp.cos(values(case)(data) / 4) @ forward / 4, 1e-9)
    second = jax.jit(jax.grad(along))(data)
    assert_allclose(sum(np.vdot(second[k], direction[k]) for k in data), difference(slope), 1e-6)


# 4. Failure is never silent


@cases()
def test_a_concrete_failure_raises(case):
    bad = case.spoil(draw(case))
    with pytest.raises(jstat.FitError) as error:
        case.call(bad)
    assert error.value.status == case.status
    with pytest.raises(jstat.FitError):
        jax.grad(lambda y: total(case)(bad | {"y": y}))(bad["y"])


@cases()
def test_an_unchecked_failure_is_nan(case):
    bad = case.spoil(draw(case))
    for result in (case.call(bad, check=False), jax.jit(case.call)(bad)):
        assert np.isnan(numbers(result)).all()
        if "result" not in case.exempt:
            assert result.status == case.status
            assert not result.ok
            assert "failed" in result.summary()
            with pytest.raises(jstat.FitError):
                jstat.check(result)


@cases()
def test_a_failure_has_a_nan_gradient_and_spares_its_neighbours(case):
    good = draw(case)
    both = np.stack([good["X"], case.spoil(good)["X"]])

    def member(y, i):
        return jax.vmap(lambda X: values(case)(good | {"X": X, "y": y}))(both)[i].sum()

    gradient = jax.jit(jax.value_and_grad(member))
    alone = jax.jit(jax.value_and_grad(lambda y: values(case)(good | {"y": y}).sum()))(good["y"])
    for found, expected in zip(gradient(good["y"], 0), alone, strict=True):
        assert_allclose(found, expected, 1e-9, 1e-12, equal_nan=False)
    assert all(np.isnan(part).all() for part in gradient(good["y"], 1))


# 5. Units do not matter


@cases()
def test_rescaling_columns_rescales_the_answer(case):
    data, scales = draw(case), np.array([1e-9, 3e7])
    base, scaled = case.call(data), case.call(data | {"X": data["X"] * scales})
    if "result" in case.exempt:
        assert_allclose(scaled, base * np.outer([1, *scales], [1, *scales]), 1e-10)
        return
    factors = np.pad(scales, (1, len(base.stderr) - 3), constant_values=1)
    assert_allclose(scaled.stderr * factors, base.stderr, 1e-8)
    if isinstance(base, jstat.Fit):
        assert_allclose(scaled.params * factors, base.params, 1e-10)
        assert_allclose(scaled.loglik, base.loglik, 1e-12)


@cases("result")
def test_shifting_columns_moves_only_the_intercept(case):
    data = draw(case)
    data["X"] = np.round(data["X"] * 64) / 64  # so that the shift is exact
    # A user's model adds the shift back itself, and loses digits that jstat cannot restore.
    shift, tolerance = (2.0**30, 1e-6) if case.shifts else (64.0, 1e-7)
    base, shifted = case.call(data), case.call(data | {"X": data["X"] + shift})
    assert_allclose(shifted.stderr[1:], base.stderr[1:], tolerance)
    if isinstance(base, jstat.Fit):
        assert_allclose(shifted.params[1:], base.params[1:], 1e-10)
        assert_allclose(shifted.loglik, base.loglik, 1e-12)


# 6. Rows can be weighted


@cases("weights")
def test_frequency_weights_repeat_and_remove_rows(case):
    data, counts = draw(case), np.arange(N) % 3
    repeated = {name: np.repeat(value, counts, axis=0) for name, value in data.items()}
    expected = values(case)(repeated)
    for junk in (np.nan, -1e300):
        masked = {name: value.copy() for name, value in data.items()}
        for name in masked.keys() - {"weights"} - ({"X"} if case.estimator == "mle" else set()):
            masked[name][counts == 0] = junk
        masked["freq_weights"] = counts.astype(float)
        assert_allclose(values(case)(masked), expected, 1e-8, 1e-12)
    masked["y"][counts == 0] = masked["X"][counts == 0] = np.nan
    gradient = jax.jit(jax.grad(total(case)))(masked)
    assert all(np.isfinite(part).all() for part in gradient.values())
    assert not gradient["y"][counts == 0].any()


@cases("weights")
def test_the_derivative_in_a_zero_weight_is_the_effect_of_adding_the_row(case):
    data = draw(case)

    @jax.jit
    def with_weight(w):
        return total(case)(data | {"freq_weights": jnp.ones(N).at[5].set(w)})

    h = 1e-4
    one_sided = (4 * with_weight(h) - 3 * with_weight(0.0) - with_weight(2 * h)) / (2 * h)
    assert_allclose(jax.grad(with_weight)(0.0), one_sided, 1e-6)


# 7. Precision


@cases()
@pytest.mark.parametrize("x64", [True, False])
def test_float32_stays_float32(case, x64):
    data = draw_weighted(case)
    expected = values(case)(data)
    with jax.enable_x64(x64):
        single = {name: value.astype(np.float32) for name, value in data.items()}
        result = case.call(single)
        floats = [leaf for leaf in jax.tree.leaves(result) if leaf.dtype.kind == "f"]
        assert {leaf.dtype for leaf in (*floats, numbers(result))} == {np.dtype("float32")}
        assert_allclose(numbers(result), expected, 1e-3, 1e-5)
        gradient = jax.jit(jax.grad(total(case)))(single)
        assert all(np.isfinite(part).all() for part in gradient.values())


@cases()
def test_lowers_for_cuda_at_full_precision_with_no_host_call(case):
    data = {name: value.astype(np.float32) for name, value in draw_weighted(case).items()}
    fn = jax.jit(jax.vmap(jax.value_and_grad(jax.jit(total(case)))))
    text = fn.trace(stack(data, data)).lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert not re.search("callback|lapack|outfeed", text)


# 8. Memory


@cases()
def test_memory_grows_as_the_input_does(case):
    data = draw(case, n=40_000)
    compiled = jax.jit(jax.value_and_grad(total(case))).lower(data).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * data["X"].nbytes
