"""MO-AIM: islands breed diverse agents, and mainlands evolve teams of them."""
