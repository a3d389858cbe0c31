"""Inputs and references that the workloads of several libraries share."""
