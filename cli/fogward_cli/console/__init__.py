"""Prepares the web console for the commands that serve it."""
