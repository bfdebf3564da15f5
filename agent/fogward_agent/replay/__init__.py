"""Runs a node over recorded traffic."""
