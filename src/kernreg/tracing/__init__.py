"""Running any program as it is, and tracing its GPU work from outside."""
