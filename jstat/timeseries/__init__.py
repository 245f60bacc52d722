"""Models of time series: their properties, estimates and forecasts."""

__all__: list[str] = []
