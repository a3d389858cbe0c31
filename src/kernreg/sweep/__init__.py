"""Measuring what is not stored yet: on this machine, or on the nodes of a Ray cluster."""
