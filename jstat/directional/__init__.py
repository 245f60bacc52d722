"""Statistics of unit vectors."""

__all__: list[str] = []
