"""Principal components, canonical correlations, factors and their relatives."""

__all__: list[str] = []
