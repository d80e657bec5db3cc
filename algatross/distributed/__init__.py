"""Where work runs: executors, worker processes, and the Ray cluster."""
