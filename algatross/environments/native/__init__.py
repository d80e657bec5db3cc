"""The built-in tasks. They are written in torch, and run on any device."""
