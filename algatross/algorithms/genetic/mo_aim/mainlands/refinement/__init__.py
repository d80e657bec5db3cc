"""Improves a mainland's front by training some of its teams and blending others."""
