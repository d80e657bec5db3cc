"""Off-policy learners: actors and centralised Q critics, trained from replay."""
