"""A member's side of an aggregator's rounds."""
