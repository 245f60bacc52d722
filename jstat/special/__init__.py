"""Special functions that JAX lacks, or has too slow or too inexact."""
