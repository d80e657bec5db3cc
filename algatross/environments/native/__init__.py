"""Tasks written in plain torch, for any device."""
