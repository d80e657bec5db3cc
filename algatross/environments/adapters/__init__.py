"""Other libraries' environments behind the batched protocol. Each is imported only when named."""
