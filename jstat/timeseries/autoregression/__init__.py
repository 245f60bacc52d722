"""Regressions of a series on its own past and that of its inputs."""
