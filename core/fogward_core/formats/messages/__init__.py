"""Flows and labels as JSON messages."""
