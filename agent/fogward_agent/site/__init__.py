"""Finds out about the network around the gateway."""
