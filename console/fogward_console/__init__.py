"""The web console, which is a client of the agents' control service."""
