"""Destinations that no device should call: blocklists, blocks and indicators."""
