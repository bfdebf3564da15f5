"""Telling the operator of events."""
