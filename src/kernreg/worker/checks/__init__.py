"""Checking a call's output, against the workload's reference or against a baseline version.

A check raises WrongOutput if the library is at fault, and Mistake if the workload is.
"""
