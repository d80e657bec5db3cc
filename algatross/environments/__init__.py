"""The batched protocol, the tasks that speak it, and the runner that plays them."""
