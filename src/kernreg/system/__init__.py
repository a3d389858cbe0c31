"""Files, child processes, the terminal, and what must stay private."""
