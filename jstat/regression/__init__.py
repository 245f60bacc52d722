"""Regressions beyond those at the top level, and what is computed from their fits."""

__all__: list[str] = []
