"""Builds the page of `algatross report`: one HTML file, which needs no server and no network."""
