"""What drives workers toward an answer: a sweep, a comparison, a bisection."""
