"""What every estimator promises, checked over the registry. docs/transforms.md states it."""

import dataclasses
import inspect
import operator
import pickle
import re

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jstat
from jstat.batch.chunks import largest_array
from tests.contract.case import floats
from tests.contract.conftest import N
from tests.contract.registry import CASES, MAIN_CASES, NOT_ESTIMATORS


def cases(*points, usual=None):
    """Run on the cases that are exempt from none of `points`, each case's tests in one process.

    If some are named as `usual`, the others run only with --thorough. By default those are the
    main case of each estimator.
    """

    def marks(name):
        rare = name not in (usual or MAIN_CASES)
        return [pytest.mark.xdist_group(name), *[pytest.mark.thorough] * rare]

    assert set(usual or ()) <= CASES.keys()
    names = [name for name, case in CASES.items() if case.exempt.keys().isdisjoint(points)]
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=marks(name)) for name in names]
    )


def parameters(case):
    return inspect.signature(operator.attrgetter(case.estimator)(jstat)).parameters


def stack(*datasets):
    return jax.tree.map(lambda *arrays: np.stack(arrays), *datasets)


def single(data):
    return {name: np.asarray(value, np.float32) for name, value in data.items()}


def properties(result, skip=()):
    members = inspect.getmembers(type(result), lambda member: isinstance(member, property))
    return [getattr(result, name) for name, _ in members if name[0] != "_" and name not in skip]


def test_every_public_estimator_is_registered():
    modules = {name for name in jstat.__all__ if inspect.ismodule(getattr(jstat, name))}
    topics = modules - {"bases", "dist", "kernels", "optim"}
    names = jstat.__all__ + [f"{t}.{name}" for t in topics for name in getattr(jstat, t).__all__]
    public = {name for name in names if inspect.isfunction(operator.attrgetter(name)(jstat))}
    assert public - NOT_ESTIMATORS == {case.estimator for case in CASES.values()}


# 1. Pure


@cases("result")
def test_result_is_a_frozen_pytree_that_pickles(case, subject):
    result = case.call(subject.draw())
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.diagnosis = None
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(case.numbers(copy), case.numbers(result))
    assert copy.summary() == result.summary()


@cases()
def test_options_are_keyword_only(name, case):
    for parameter in parameters(case).values():
        main = parameter.name in ("y", "penalty", "penalties") and parameter.default is None
        required = parameter.default is parameter.empty
        assert required or main or parameter.kind is parameter.KEYWORD_ONLY


@cases()
def test_new_values_do_not_recompile(case, subject, compilations):
    steps = "max_steps" in parameters(case)
    case.call(subject.draw(0), **{"max_steps": 500} if steps else {})
    compilations.clear()
    case.call(subject.draw(1), **{"max_steps": 600} if steps else {})
    assert not compilations


@cases()
def test_lists_integers_booleans_and_pandas_are_accepted(case, subject):
    data = {name: np.asarray(value) for name, value in subject.draw().items()}
    if case.binary:
        data[case.binary] = (data[case.binary] > 0).astype(float)
    expected = subject.values(data)
    for convert in (np.ndarray.tolist, lambda v: [float, pd.Series, pd.DataFrame][v.ndim](v)):
        assert_allclose(subject.values({k: convert(v) for k, v in data.items()}), expected, 1e-12)
    for dtype in (np.int32, bool) if case.binary else ():
        found = subject.values(data | {case.binary: data[case.binary].astype(dtype)})
        assert_allclose(found, expected, 1e-12, 1e-16)  # some entries are 0, up to rounding


# 2. Eager, jit and vmap agree


@cases()
def test_a_compiled_batch_agrees_with_an_eager_call(case, subject):
    data = subject.draw()
    ones = {} if "weights" in case.exempt else {"freq_weights": np.ones(N)}
    found = subject.derivatives(data | ones, subject.draw(1) | ones)[0][0]
    assert_allclose(found, subject.values(data), 1e-10, 1e-13, equal_nan=False)


@cases(usual=("binomial glm", "t_test", "ridge", "lasso path", "linear svm", "cross_validate"))
@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_nested_batch_has_working_methods_in_either_mode(case, subject, x64):
    if not x64 and "modes" in case.exempt:
        pytest.skip(case.exempt["modes"])
    datasets = [subject.draw(seed) for seed in range(2)]
    cast, tolerance = (dict, (1e-10, 1e-13)) if x64 else (single, (1e-3, 1e-5))
    with jax.enable_x64(x64):
        batch = jax.jit(jax.vmap(jax.vmap(case.call)))(stack(*[stack(*map(cast, datasets))] * 3))
    results = [case.call(data) for data in datasets]
    for i, result in enumerate(results):
        member = jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[2, i], batch)
        assert_allclose(case.numbers(member), case.numbers(result), *tolerance, equal_nan=False)
    if "result" in case.exempt:
        return

    def views(result):
        found = properties(result)
        if hasattr(result, "conf_int"):
            found.append(result.conf_int(0.9))
        if hasattr(result, "predict"):
            new = {name: value for name, value in datasets[0].items() if name in ("X", "offset")}
            found.append(result.predict(new.pop("X"), **new))
        return jax.tree.leaves(found)

    assert batch.status.shape == (3, 2)
    assert "6 " in batch.summary()
    with jax.enable_x64(x64):
        batched = jax.jit(views)(batch)
    for found, expected in zip(batched, jax.jit(views)(results[1]), strict=True):
        assert_allclose(np.asarray(found)[2, 1], expected, *tolerance)


# 3. Differentiable


@cases("derivatives")
def test_derivatives_match_finite_differences(subject):
    data, h = subject.weighted(), 1e-4
    direction = subject.direction(data)

    def along(vector):
        return sum(np.vdot(vector[name], direction[name]) for name in data)

    def sample(step):
        values, gradient = subject.derivatives(
            {name: value + step * h * direction[name] for name, value in data.items()}
        )[0]
        return np.append(values, along(gradient))

    difference = (sample(-2) - 8 * sample(-1) + 8 * sample(1) - sample(2)) / (12 * h)
    (_, gradient), higher = subject.derivatives(data)
    assert_allclose(along(gradient), subject.total(difference[:-1]), 1e-6, 1e-8, equal_nan=False)
    if higher is not None:
        forward, second = higher
        assert_allclose(forward, difference[:-1], 1e-6, 1e-8, equal_nan=False)
        assert_allclose(along(gradient), subject.total(forward), 1e-9, 1e-13)
        assert_allclose(along(second), difference[-1], 1e-6, 1e-10, equal_nan=False)


# 4. Failure is never silent


@cases("failure")
def test_a_concrete_failure_raises(case, subject):
    bad = case.spoil(subject.draw())
    with pytest.raises(jstat.FitError) as error:
        case.call(bad)
    assert error.value.status == case.status


@cases("failure")
def test_an_unchecked_failure_is_nan(case, subject):
    result = case.call(case.spoil(subject.draw()), check=False)
    assert np.isnan(case.numbers(result)).all()
    if "result" not in case.exempt:
        assert result.status == case.status
        assert not result.ok
        assert "failed" in result.summary()
        with pytest.raises(jstat.FitError):
            jstat.check(result)


@cases("failure")
def test_a_failure_has_a_nan_gradient_and_spares_its_neighbours(case, subject):
    good = subject.weighted()
    bad = case.spoil(good)
    beside, alone = (jax.tree.leaves(subject.derivatives(good, other)) for other in (bad, good))
    for found, expected in zip(beside, alone, strict=True):
        assert_allclose(found, expected, 1e-9, 1e-12, equal_nan=False)
    values, gradient = subject.derivatives(bad, good)[0]
    assert np.isnan(values).all()
    if gradient is not None:
        assert all(np.isnan(gradient[name]).any() for name in good.keys() - set(case.fixed))


@cases("failure", "result", "derivatives")
def test_an_unused_property_of_a_failure_adds_nothing_to_a_gradient(case, subject):
    def unused(result):  # the tails are slow to compile, and `with_wald` has them
        views = floats(properties(result, ("pvalues", "f_pvalue", "sargan_pvalue")))
        return sum((0 * view.sum() for view in views), 0.0)

    failure = case.call(case.spoil(subject.draw()), check=False)
    assert not any(map(np.any, floats(jax.jit(jax.grad(unused, allow_int=True))(failure))))


# 5. Units do not matter


@cases("units")
def test_a_change_of_units_changes_the_answer_as_it_should(case, subject):
    data = subject.draw()
    for change, read, factor, tolerance in case.units:
        expected = np.asarray(read(case.call(data))) * factor
        assert_allclose(read(case.call(change(data))), expected, tolerance, equal_nan=False)


# 6. Rows can be weighted


@cases("weights")
def test_frequency_weights_repeat_and_remove_rows(case, subject):
    data, counts = subject.draw(), np.arange(N) % 3
    rows = {name: value for name, value in data.items() if np.shape(value)[:1] == (N,)}
    expected = subject.values(data | {k: np.repeat(v, counts, axis=0) for k, v in rows.items()})
    for junk in (-1e300, np.nan):
        masked = {name: rows[name].copy() for name in rows.keys() - set(case.unmasked)}
        for value in masked.values():
            value[counts == 0] = junk
        values, gradient = subject.derivatives(data | masked | {"freq_weights": 1.0 * counts})[0]
        assert_allclose(values, expected, 1e-8, 1e-12, equal_nan=False)
    if gradient is not None:
        assert all(np.isfinite(part).all() for part in gradient.values())
        assert not any(np.asarray(gradient[name])[counts == 0].any() for name in masked)


@cases("weights", "derivatives")
def test_the_derivative_in_a_zero_weight_is_the_effect_of_adding_the_row(subject):
    def with_weight(w):
        weights = np.where(np.arange(N) == 5, w, 1.0)
        return subject.derivatives(subject.draw() | {"freq_weights": weights})[0]

    h = 1e-4
    a, b, c = (subject.total(with_weight(step * h)[0]) for step in range(3))
    assert_allclose(with_weight(0)[1]["freq_weights"][5], (4 * b - 3 * a - c) / (2 * h), 1e-6)


# 7. Precision


def with_gradient(case, subject):
    """Maps data to the result, its numbers and, if there is one, the gradient of their total."""

    def evaluate(data):
        result = case.call(data)
        return subject.total(case.numbers(result)), (result, case.numbers(result))

    if "derivatives" in case.exempt:
        return lambda data: ({}, evaluate(data)[1])
    return jax.grad(jax.jit(evaluate), has_aux=True)


@cases()
def test_derivatives_lower_for_cuda_at_full_precision(subject):
    text = subject.traced().lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert not re.search("callback|lapack|outfeed", text)


@cases()
@pytest.mark.thorough
def test_float32_gradients_are_float32_and_finite(case, subject):
    data, program = single(subject.weighted()), jax.jit(with_gradient(case, subject))
    assert {leaf.dtype for leaf in floats(program.eval_shape(data))} == {np.dtype("float32")}
    expected = subject.derivatives(subject.weighted())[0][0]
    with jax.enable_x64(False):
        gradient, (_, values) = program(data)
    if "modes" not in case.exempt:
        assert_allclose(values, expected, 1e-3, 1e-5, equal_nan=False)
    assert all(np.isfinite(part).all() for part in gradient.values())


# 8. Memory


@cases()
@pytest.mark.parametrize("gradient", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_float32_stays_float32_and_memory_grows_as_the_input_does(case, subject, gradient):
    data = single(subject.draw(n=N if "memory" in case.exempt else 40_000))
    traced = jax.jit(with_gradient(case, subject) if gradient else case.call).trace(data)
    assert {leaf.dtype for leaf in floats(traced.out_info)} == {np.dtype("float32")}
    if "memory" not in case.exempt:
        assert largest_array(traced.jaxpr.jaxpr) < 100 * max(v.nbytes for v in data.values())


@cases("memory")
def test_no_derivative_makes_a_matrix_of_rows_by_rows(subject):
    def shapes(jaxpr):
        for eqn in jaxpr.eqns:
            yield from (getattr(var.aval, "shape", ()) for var in eqn.outvars)
            for part in jax.tree.leaves(eqn.params):
                yield from shapes(part) if hasattr(part, "eqns") else ()

    assert all(shape.count(N) < 2 for shape in shapes(subject.traced().jaxpr.jaxpr))
