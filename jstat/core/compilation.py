"""How jstat compiles its own programs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax.extend.core import take_current_trace

from jstat.core.precision import full_precision

T = TypeVar("T")

# Only an outermost `jit` takes options. Other devices ignore these.
OPTIONS = {
    # By default, XLA leaves half of each AVX-512 register unused.
    "xla_cpu_prefer_vector_width": 512,
    # The default schedule hands tiny operations to other threads, which can double a small fit.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}

with jax.core.eval_context(), take_current_trace() as _EAGER:
    pass


def is_eager() -> bool:
    """Whether the caller is outside every JAX transform."""
    with take_current_trace() as current:
        return current is _EAGER


def compiled(
    *, static_argnums: Sequence[int] = ()
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` at full precision, and with `OPTIONS` when it is called eagerly."""

    def decorate(fn: Callable[..., T]) -> Callable[..., T]:
        inner = jax.jit(full_precision(fn), static_argnums=static_argnums)
        outermost = jax.jit(inner, static_argnums=static_argnums, compiler_options=OPTIONS)

        def call(*args: Any) -> T:
            return (outermost if is_eager() else inner)(*args)

        return call

    return decorate
