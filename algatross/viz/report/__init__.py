"""`algatross report`: runs as one HTML page, which needs no server and no network."""
