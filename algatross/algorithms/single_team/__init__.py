"""Plain learners: one team, trained by gradients on one reward."""
