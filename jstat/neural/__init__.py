"""Feed-forward and radial-basis networks."""

__all__: list[str] = []
