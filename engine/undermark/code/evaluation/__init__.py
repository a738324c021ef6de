"""Tasks and metrics for `evaluate`."""
