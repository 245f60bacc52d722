"""Summaries of a sample."""

__all__: list[str] = []
