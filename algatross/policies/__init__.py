"""Policy networks, run for many genomes at once, and the controllers that act with them."""
