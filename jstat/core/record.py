"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, dataclass_transform

import jax


def static(default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is part of a record's structure and is never traced."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field)
)
class Record:
    """Base class whose subclasses are frozen dataclasses, registered as pytrees."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_dataclass(cls)
