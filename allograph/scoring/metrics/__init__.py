"""The error rates as `evaluate` modules. Each file also opens with `evaluate.load(path)`, offline."""
