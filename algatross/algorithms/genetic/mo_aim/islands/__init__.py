"""What one unit does within an epoch."""
