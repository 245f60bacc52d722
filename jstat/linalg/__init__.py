"""The least-squares kernel behind every linear solve in jstat."""
