"""Linear least squares and its relatives."""
