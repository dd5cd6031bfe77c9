"""From a flag to its cause: which prior, in which direction, and by how much."""
