"""Using the teams of a finished or running run."""
