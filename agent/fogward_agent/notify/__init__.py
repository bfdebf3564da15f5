"""Tells the operator of events."""
