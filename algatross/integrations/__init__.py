"""Algorithms that another library carries out."""
