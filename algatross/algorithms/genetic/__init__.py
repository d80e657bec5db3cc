"""Selection and variation."""
