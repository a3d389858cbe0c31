"""The timers of the host and the device.

Stored results stay comparable only while the order of calls, flushes and waits in here is kept.
"""
