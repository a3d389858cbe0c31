"""What a call launches, down to its machine code, and what it asks of the host."""
