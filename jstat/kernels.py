"""Kernels, k(x, z), as pytrees: their numbers are traced, and can be differentiated."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.compilation import compiled
from jstat.core.inputs import as_floats, as_numbers, as_numeric, check_choice, check_count
from jstat.core.program import Program, trace
from jstat.core.record import Record, static
from jstat.core.status import Fault, Status

__all__ = ["Gaussian", "Kernel", "Linear", "Matern", "Polynomial"]

# Up to this many columns, distances are summed in one fused pass.
_UNROLLED = 32
_CPU_BLOCK_ENTRIES, _GPU_BLOCK_ENTRIES = 2**18, 2**25

NON_FINITE = Fault(
    Status.NON_FINITE, "The kernel gives NaN or infinity. Check it, and scale the columns of X."
)
_BAD_LENGTH = Fault(Status.INVALID_INPUT, "The kernel's length must be positive.")
_BAD_POLYNOMIAL = Fault(
    Status.INVALID_INPUT, "The kernel's scale must be positive, and its offset 0 or more."
)


class Kernel(Record):
    """The base of the kernels. Wherever one is asked for, a function of two rows will also do."""

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """The matrix of k(x, z) over the rows of X and of Z, which by default is X, `(n, m)`.

        A vector is one column. If the kernel's numbers are invalid, the matrix is NaN.
        """
        rows, others = (
            v[:, None] if v.ndim == 1 else v for v in as_floats(X=X, Z=X if Z is None else Z)
        )
        if rows.ndim != 2 or rows.shape[1:] != others.shape[1:]:
            raise ValueError(
                f"X and Z must be matrices with the same columns, but have the shapes {rows.shape} "
                f"and {others.shape}."
            )
        return _checked_matrix(self.suited_to(rows), rows, others)

    @property
    def name(self) -> str:
        return type(self).__name__

    def suited_to(self, X: Array) -> "Kernel":
        """This kernel with its numbers as arrays of X's dtype. It raises if they do not fit X."""
        return self

    def checks(self) -> dict[Fault, Array]:
        """What can be wrong with its numbers."""
        return {}

    def matrix(self, X: Array, Z: Array) -> Array:
        """The kernel's matrix, with no checks."""
        raise NotImplementedError

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row."""
        return jax.vmap(lambda x: self.matrix(x[None], x[None])[0, 0])(X)

    def times(self, X: Array, Z: Array, coef: Array) -> Array:
        """`matrix(X, Z) @ coef`, in blocks of rows, so that no derivative keeps it whole either."""
        entries = _CPU_BLOCK_ENTRIES if jax.default_backend() == "cpu" else _GPU_BLOCK_ENTRIES
        blocks = -(-len(X) // max(entries // len(Z), 16))
        if blocks <= 1:
            return self.matrix(X, Z) @ coef
        padded = jnp.pad(X, ((0, -len(X) % blocks), (0, 0)), "edge")
        product = jax.checkpoint(lambda rows: self.matrix(rows, Z) @ coef, prevent_cse=False)
        stacked = lax.map(product, padded.reshape(blocks, -1, X.shape[1]))
        return stacked.reshape(-1, *coef.shape[1:])[: len(X)]


class Linear(Kernel):
    """xᵀz."""

    def matrix(self, X: Array, Z: Array) -> Array:
        return X @ Z.T


class Polynomial(Kernel):
    """(scale · xᵀz + offset)^degree. scikit-learn calls the two numbers `gamma` and `coef0`.

    >>> from jstat import kernels
    >>> print(kernels.Polynomial(2)([1, 2]))
    [[ 4.  9.]
     [ 9. 25.]]
    """

    degree: int = static()
    scale: Any = 1.0
    offset: Any = 1.0

    def suited_to(self, X: Array) -> Kernel:
        check_count("degree", self.degree)
        numbers = as_numbers(X.dtype, scale=self.scale, offset=self.offset)
        return Polynomial(int(self.degree), *numbers)

    def checks(self) -> dict[Fault, Array]:
        return {_BAD_POLYNOMIAL: ~((self.scale > 0) & (self.offset >= 0))}

    def matrix(self, X: Array, Z: Array) -> Array:
        return ((self.scale * X) @ Z.T + self.offset) ** self.degree


class _Radial(Kernel):
    """A function of r = ‖(x − z) / length‖."""

    length: Any = 1.0

    def checks(self) -> dict[Fault, Array]:
        return {_BAD_LENGTH: ~jnp.all(self.length > 0)}

    def _length_for(self, X: Array) -> Array:
        length = as_numeric("length", self.length).astype(X.dtype)
        if length.shape not in ((), X.shape[1:]):
            raise ValueError(
                f"length must be one number, or one for each of the {X.shape[1]} columns, but has "
                f"shape {length.shape}. Use jax.vmap for many."
            )
        return length

    def _squares(self, X: Array, Z: Array, *, exact: bool) -> Array:
        """r². Unless it must be `exact`, it is off by rounding in the rows' squared lengths."""
        scale = jnp.broadcast_to(1 / self.length, X.shape[1:])
        if len(scale) <= (_UNROLLED if exact else _UNROLLED // 4):
            terms = (((x[:, None] - z) * s) ** 2 for x, z, s in zip(X.T, Z.T, scale, strict=True))
            return functools.reduce(jnp.add, terms)
        if exact:
            return jnp.sum(((X[:, None] - Z) * scale) ** 2, axis=2)
        center = lax.stop_gradient(jnp.mean(jnp.where(jnp.isfinite(Z), Z, 0), axis=0))
        X, Z = (X - center) * scale, (Z - center) * scale
        return jnp.sum(X**2, axis=1)[:, None] + jnp.sum(Z**2, axis=1) - 2 * X @ Z.T


class Gaussian(_Radial):
    """exp(−r² / 2), where r = ‖(x − z) / length‖. scikit-learn's `gamma` is 1 / (2 length²).

    Attributes:
        length: One positive number, or one for each column.
    """

    def suited_to(self, X: Array) -> Kernel:
        return Gaussian(self._length_for(X))

    def matrix(self, X: Array, Z: Array) -> Array:
        return jnp.exp(-self._squares(X, Z, exact=X.dtype != jnp.float64) / 2)


class Matern(_Radial):
    """With s = √(2ν) ‖(x − z) / length‖, it is e⁻ˢ times 1, 1 + s, or 1 + s + s²/3.

    Attributes:
        length: One positive number, or one for each column.
        nu: ν, which is 0.5, 1.5 or 2.5, in that order.
    """

    nu: float = static(default=1.5)

    def suited_to(self, X: Array) -> Kernel:
        check_choice("nu", self.nu, (0.5, 1.5, 2.5))
        return Matern(self._length_for(X), float(self.nu))

    def matrix(self, X: Array, Z: Array) -> Array:
        squares = 2 * self.nu * self._squares(X, Z, exact=True)
        s, order = jnp.sqrt(jnp.where(squares == 0, 1, squares)), math.floor(self.nu)
        value = jnp.exp(-s) * (1, 1 + s, 1 + s + squares / 3)[order]
        # The root has no derivative at 0, where the series does.
        return jnp.where(squares == 0, 1 - squares * (0, 1 / 2, 1 / 6)[order], value)


class Custom(Kernel):
    """A user's function. The arrays that it closed over are its numbers."""

    program: Program
    dtype: Any = static()

    def matrix(self, X: Array, Z: Array) -> Array:
        rows = X.astype(self.dtype), Z.astype(self.dtype)
        values = jax.vmap(jax.vmap(self.program, (None, 0)), (0, None))(*rows)
        return values.reshape(len(X), len(Z)).astype(X.dtype)


def as_kernel(kernel: Kernel | Callable[[Array, Array], Any] | None, X: Array) -> Kernel:
    """The argument `kernel` of an estimator, ready for rows like those of X."""
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel):
        return kernel.suited_to(X)
    if not callable(kernel) or isinstance(kernel, type):
        raise ValueError(
            "kernel must be one of jstat.kernels, such as kernels.Gaussian(2.0), or a function of "
            f"two rows, not {kernel!r}."
        )
    row = jax.ShapeDtypeStruct(X.shape[1:], X.dtype)
    program = trace(kernel, row, row)
    if getattr(program.code.output, "shape", None) not in ((), (1,)):
        raise ValueError(f"kernel must map two rows to one number, not to {program.code.output}.")
    return Custom(program, X.dtype)


@compiled()
def _checked_matrix(kernel: Kernel, X: Array, Z: Array) -> Array:
    invalid = jnp.any(jnp.array([False, *kernel.checks().values()]))
    return kernel.matrix(X, Z) * jnp.where(invalid, jnp.nan, 1).astype(X.dtype)
