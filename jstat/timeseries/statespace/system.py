"""The arrays of a state-space model, and their shapes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jstat.core.inputs import check_count


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """What is never traced.

    Attributes:
        length: n, if it is known.
        observations: p.
        diffuse: A flag for each of the m states.
        shapes: Those of the arrays as they were given.
    """

    length: int | None
    observations: int
    diffuse: tuple[bool, ...]
    shapes: tuple[tuple[int, ...], ...]


class System(NamedTuple):
    """The arguments of `StateSpace`."""

    transition: Array
    observation: Array
    state_cov: Array
    observation_cov: Array
    state_intercept: Array
    observation_intercept: Array
    initial_mean: Array | None
    initial_cov: Array | None
    layout: Layout

    @classmethod
    def of(cls, arrays: list[Any], diffuse: Any, length: int | None) -> "System":
        """Check the shapes. The arrays stay as given, so that numbers take the data's dtype."""
        shapes = tuple(map(np.shape, arrays))
        m, p = (1, *shapes[0])[-1], (1, 1, *shapes[1])[-2]
        flags = np.asarray(diffuse)
        if flags.dtype != bool or flags.shape not in ((), (m,)):
            raise ValueError(f"diffuse must be True, False or {m} such flags, not {diffuse!r}.")
        layout = Layout(None, p, tuple(np.resize(flags, m).tolist()), shapes)
        blanks = [None if v is None else np.broadcast_to(False, np.shape(v)) for v in arrays]
        full = cls._make([*blanks, layout]).shaped()
        lengths = {k: len(v) for k, v in zip(cls._fields, full[:6], strict=False) if len(v) > 1}
        if length is not None:
            check_count("length", length)
            lengths["length"] = int(length)
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The time axes must have one length, but have {lengths}.")
        length = max(lengths.values(), default=None)
        return cls._make([*arrays, dataclasses.replace(layout, length=length)])

    def shaped(self) -> "System":
        """With full matrices, and on the first six a time axis, of length 1 if it is constant."""
        if tuple(getattr(v, "shape", ()) for v in self[:-1]) != self.layout.shapes:
            raise ValueError("A batch of StateSpace laws must be used under jax.vmap.")
        m, p = len(self.layout.diffuse), self.layout.observations
        sizes = (m, m), (p, m), (m, m), (p, p), (m,), (p,), (m,), (m, m)
        return self._replace(
            **{
                name: _shaped(name, value, size)
                for name, value, size in zip(self._fields, self, sizes, strict=False)
                if value is not None
            }
        )


def _shaped(name: str, value: Any, size: tuple[int, ...]) -> Any:
    given, varies, cov = value.shape, not name.startswith("initial"), name.endswith("cov")
    if (cov or len(size) == 1) and size[0] == 1 and len(given) == 1:
        value = value.reshape(-1, *size)
    elif cov and given in ((), size[:1]):
        value = value * np.eye(size[0], dtype=bool)
    elif len(size) == 1 and not given:
        value = value * np.ones(size, bool)
    value = value.reshape((1,) * (len(size) + 1 - value.ndim) + value.shape)
    if value.shape[1:] != size or not value.size or (len(value) > 1 and not varies):
        either = ", or that behind a time axis" if varies else ""
        raise ValueError(f"{name} must have shape {size}{either}, but has {given}.")
    return value if varies else value[0]


def over_time(step: Any, carry: Any, inputs: Any, n: int, reverse: bool = False) -> Any:
    """`lax.scan` over n steps, in which an input of length 1 stands for every step."""
    leaves, structure = jax.tree.flatten(inputs)
    fixed = [v[0] if len(v) == 1 else None for v in leaves]

    def body(carry: Any, now: list[Array | None]) -> Any:
        merged = [a if b is None else b for a, b in zip(fixed, now, strict=True)]
        return step(carry, jax.tree.unflatten(structure, merged))

    return lax.scan(body, carry, [None if len(v) == 1 else v for v in leaves], n, reverse)
