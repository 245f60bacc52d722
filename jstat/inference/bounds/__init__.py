"""What a model can tell before there are data: information, bounds and designs."""
