"""The power of a test, and the sample size or the effect that gives a wanted power."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_options, check_choice
from jstat.core.result import Value, deliver
from jstat.core.status import Fault, Status, diagnose
from jstat.dist.parameters import positive
from jstat.inference.estimate import Solved, estimate
from jstat.inference.testing.plan import TESTS, Plan, find_shift
from jstat.inference.testing.sides import check_alternative
from jstat.optim.implicit import implicit

_BAD_EFFECT = Fault(
    Status.INVALID_INPUT, "effect must be finite, and for a χ² or F test not negative."
)
_BAD_N = Fault(
    Status.INVALID_INPUT, "n must be finite, and leave some degrees of freedom. Plan for more."
)
_BAD_POWER = Fault(
    Status.INVALID_INPUT,
    "power must be above size, which a test has with no effect at all, and below 1.",
)
_WRONG_SIDE = Fault(
    Status.INVALID_INPUT,
    "The effect is zero, or has the sign that the one-sided test does not look for, so no sample "
    "size gives that power. Change the effect or the alternative.",
)
_NOT_FOUND = Fault(
    Status.NOT_CONVERGED,
    "No value in the dtype's range gives that power. Ask for a less extreme one.",
)


def power(
    effect: ArrayLike,
    n: ArrayLike,
    *,
    test: str = "t",
    size: ArrayLike = 0.05,
    alternative: str = "two-sided",
    ratio: ArrayLike | None = None,
    df: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """The probability that a test rejects. A two-sided test counts both tails.

    The numbers broadcast against one another, and the power is differentiable in all of them.

    | `test` | `effect` | `n` | Noncentrality |
    |---|---|---|---|
    | `"z"`, `"t"` | d = (μ − μ₀)/σ | values, or pairs | d √n |
    | `"two-sample z"`, `"two-sample t"` | d = (μ₁ − μ₂)/σ | first sample | d √(n r/(1 + r)) |
    | `"chi-squared"` | w = √Σ (p − p₀)²/p₀ | all counts | n w² |
    | `"F"`, on `df` and n − `df` − 1 | f = √(R²/(1 − R²)) | all rows | n f² |

    Args:
        effect: The true effect, in units of the noise.
        n: The sample size, which need not be whole.
        test: One of the above.
        size: The probability of rejecting when there is no effect.
        alternative: For a z or t test, `"two-sided"`, `"less"` or `"greater"`.
        ratio: r, the second sample's size over the first's. It is 1 by default.
        df: The degrees of freedom of a χ² test, or of the numerator of an F test.
        check: Whether a failure outside `jit` and `vmap` raises. Otherwise that entry is NaN.

    Raises:
        FitError: With status `INVALID_INPUT`.

    >>> from jstat import inference
    >>> print(f"{inference.power(1.0, 10):.4f} {inference.power(1.0, 10, test='z'):.4f}")
    0.8031 0.8854
    """
    return _answer(
        "power", test, alternative, check, effect=effect, n=n, size=size, ratio=ratio, df=df
    )


def sample_size(
    effect: ArrayLike,
    power: ArrayLike,
    *,
    test: str = "t",
    size: ArrayLike = 0.05,
    alternative: str = "two-sided",
    ratio: ArrayLike | None = None,
    df: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """The least n at which a test has this `power`. Round it up.

    The arguments are those of `power`, and n is differentiable in all of them. A t or F test gets
    at least one degree of freedom for its variance, so a huge effect may get more than `power`.

    Raises:
        FitError: With status `NOT_CONVERGED`, or `INVALID_INPUT`, as when `power` is not above
            `size` or a one-sided test looks away from the effect.

    >>> from jstat import inference
    >>> print(f"{inference.sample_size(0.5, 0.8, test='two-sample t'):.2f}")
    63.77
    """
    return _answer(
        "n", test, alternative, check, effect=effect, power=power, size=size, ratio=ratio, df=df
    )


def detectable_effect(
    n: ArrayLike,
    power: ArrayLike,
    *,
    test: str = "t",
    size: ArrayLike = 0.05,
    alternative: str = "two-sided",
    ratio: ArrayLike | None = None,
    df: ArrayLike | None = None,
    check: bool = True,
) -> Array:
    """The effect at which a test has this `power`. It is negative only for `alternative="less"`.

    The arguments are those of `power`, and the effect is differentiable in all of them.

    Raises:
        FitError: With status `NOT_CONVERGED`, or `INVALID_INPUT`, as when `power` is not above
            `size`.

    >>> from jstat import inference
    >>> print(f"{inference.detectable_effect(25, 0.8, test='z'):.3f}")
    0.560
    """
    return _answer(
        "effect", test, alternative, check, n=n, power=power, size=size, ratio=ratio, df=df
    )


def _answer(unknown: str, test: str, alternative: str, check: bool, **numbers: Any) -> Array:
    check_choice("test", test, TESTS)
    check_alternative(alternative)
    squared = test in ("chi-squared", "F")
    if squared and alternative != "two-sided":
        raise ValueError(f"alternative has no meaning for test={test!r}. Leave it out.")
    if squared != (numbers["df"] is not None):
        raise ValueError("df must be given for a chi-squared or F test, and for no other.")
    if numbers["ratio"] is not None and "two" not in test:
        raise ValueError("ratio is for test='two-sample z' or 'two-sample t'. Choose one of those.")
    numbers |= {name: 1 for name in ("ratio", "df") if numbers[name] is None}
    numbers = dict(zip(numbers, as_options(**numbers), strict=True))
    shapes = {name: value.shape for name, value in numbers.items()}
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"The arguments' shapes do not broadcast: {shapes}.") from None
    values, worst = _each(numbers, unknown, test, alternative)
    deliver(worst, check)
    return values


@compiled(static_argnums=(1, 2, 3))
def _each(
    numbers: dict[str, Array], unknown: str, test: str, alternative: str
) -> tuple[Array, Value]:
    """The answers, and the first that failed, if any did."""

    def one(numbers: dict[str, Array]) -> Value:
        plan = Plan(numbers["size"], numbers["ratio"], numbers["df"], test, alternative)
        known = {name: numbers[name] for name in ("effect", "n", "power") if name != unknown}
        diagnosis, fields, _ = estimate(_solve, _formula, (plan, known))
        return Value(diagnosis, **fields)

    shape = np.broadcast_shapes(*(value.shape for value in numbers.values()))
    if not shape:
        found = one(numbers)
        return found.value, found
    found = jax.vmap(one)({k: jnp.broadcast_to(v, shape).ravel() for k, v in numbers.items()})
    return found.value.reshape(shape), jax.tree.map(lambda v: v[jnp.argmin(found.ok)], found)


_Question = tuple[Plan, dict[str, Array]]


def _solve(question: _Question) -> Solved:
    plan, known = question
    effect, n, target = map(known.get, ("effect", "n", "power"))
    sign, checks = -1 if plan.alternative == "less" else 1, plan.checks()
    if effect is not None:
        checks[_BAD_EFFECT] = ~jnp.isfinite(effect) | (plan.squared & (effect < 0))
    if n is not None:
        checks[_BAD_N] = ~positive(plan.residual_df(n))
    if target is None:
        return Solved(diagnose(checks), _formula(question, None), None)
    checks[_BAD_POWER] = ~((plan.size < target) & (target < 1))

    if n is None:
        unit = known["effect"] * jnp.sqrt(plan.precision)
        unit = jnp.abs(unit) if plan.alternative == "two-sided" else sign * unit
        checks[_WRONG_SIDE], least = unit <= 0, unit * jnp.sqrt(plan.least_n)
    else:
        unit, least = sign * jnp.sqrt(n * plan.precision), jnp.zeros_like(n)

    def value(shift: Array) -> Array:
        return (shift / unit) ** (2 if n is None else 1)

    shift, found = find_shift(
        lambda shift: _power(value(shift), question), target, plan.size, least, diagnose(checks).ok
    )
    x = jnp.where(shift == least, plan.least_n, value(shift))
    return Solved(diagnose(checks | {_NOT_FOUND: ~found}), {"value": x}, (x, shift == least))


def _power(x: Any, question: _Question) -> Array:
    """The power, with `x` for the effect or the sample size if one is unknown."""
    plan, known = question
    return plan.power(known.get("effect", x), known.get("n", x))


def _formula(question: _Question, solution: tuple[Array, Array] | None) -> dict[str, Array]:
    if solution is None:
        return {"value": jnp.minimum(_power(None, question), 1)}
    x, at_floor = solution
    # At the floor the power may be flat, so its slope must not reach the derivative.
    gated = jax.tree.map(lambda v: jnp.where(at_floor, lax.stop_gradient(v), v), question)
    root = implicit(lambda x, q: _power(x, q) - q[1]["power"], x, None, gated)
    return {"value": jnp.where(at_floor, question[0].least_n, root)}
