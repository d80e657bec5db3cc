"""Evolutionary search: the parts that users can replace, and MO-AIM, which combines them."""
