"""The clocks of the host and the device, and how many calls make a sample."""
