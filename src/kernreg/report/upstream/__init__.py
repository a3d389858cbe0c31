"""One change, written up for the maintainers of its library."""
