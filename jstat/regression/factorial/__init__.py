"""Analysis of variance for crossed factors."""
