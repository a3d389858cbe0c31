"""The jobs that choose what to measure next: a sweep, a comparison, a bisection, an upgrade."""
