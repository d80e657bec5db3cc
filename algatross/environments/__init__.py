"""The built-in tasks, the adapters for other libraries, wrappers, and the rollout loop."""
