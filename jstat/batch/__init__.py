"""Maps over replicates in bounded memory, on every core or device."""
