"""Models with moving-average noise, by maximum likelihood."""
