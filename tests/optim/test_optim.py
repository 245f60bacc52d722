import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jstat
from jstat.optim.driver import Point, Problem, minimize
from jstat.optim.implicit import implicit


def descend(loss, params, steps):
    solver = optax.chain(jstat.optim.newton())

    def step(carry, _):
        params, state = carry
        value, grad = jax.value_and_grad(loss)(params)
        updates, state = solver.update(grad, state, params, value=value, value_fn=loss)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, solver.init(params)), length=steps)[0][0]


def test_newton_solves_a_quadratic_in_one_step():
    A, b = np.array([[2.0, 1], [1, 3]]), np.array([1.0, -1])
    found = descend(lambda x: x @ A @ x / 2 - b @ x, jnp.zeros(2), 1)
    assert_allclose(found, np.linalg.solve(A, b), 1e-14)


@pytest.mark.parametrize("start", [(-1.2, 1.0), (0.0, 5.0)], ids=["convex", "indefinite"])
def test_newton_crosses_rosenbrocks_valley(start):
    def loss(p):
        return (1 - p["x"]) ** 2 + 100 * (p["y"] - p["x"] ** 2) ** 2

    found = descend(loss, {"x": jnp.float64(start[0]), "y": jnp.float64(start[1])}, 80)
    assert_allclose([found["x"], found["y"]], 1, 1e-10)


def test_newton_steps_back_from_nan():
    assert_allclose(descend(lambda x: x - jnp.log(x), jnp.float64(30), 30), 1, 1e-12)


@pytest.mark.parametrize(("run", "evaluations"), [(False, 0), (True, 1)])
def test_bad_input_and_a_reported_failure_leave_the_loop_at_once(run, evaluations):
    def examine(x, previous):
        status = jnp.int32(jstat.Status.SEPARATED.value)
        return Point(previous.value + 1, x, jnp.eye(1), jnp.ones(()), status)

    end = minimize(Problem(examine), jnp.ones(1), optimizer=None, max_steps=50, run=jnp.array(run))
    assert end.point.value == evaluations
    assert end.status != jstat.Status.OK


def test_the_implicit_rule_to_third_order():
    def cube_root(a):
        return implicit(lambda x, a: x**3 - a, jnp.cbrt(a), None, a)

    derivative = cube_root
    for expected in (1 / 12, -1 / 144, 5 / 3456):
        derivative = jax.grad(derivative)
        assert_allclose(derivative(8.0), expected, 1e-13)


def test_levenberg_marquardt_solves_weighted_linear_residuals_in_one_step():
    X, y = np.vander(np.arange(1.0, 6), 2, increasing=True), np.array([2, 4, 5, 4, 5])
    solver, params = jstat.optim.levenberg_marquardt(), {"line": jnp.array([5.0, 1.0])}

    @jax.jit
    def step(params):
        def residuals(p):
            return np.sqrt(X[:, 1]) * (X @ p["line"] - y)

        return solver.update(None, solver.init(params), params, residual_fn=residuals)[0]

    assert_allclose(params["line"] + step(params)["line"], [99 / 35, 3 / 7], 1e-13)
    with pytest.raises(ValueError, match="needs residuals"):
        solver.update(params, solver.init(params), params)
