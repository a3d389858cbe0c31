"""A sweep that is shared among the nodes of a Ray cluster."""
