"""What a flagged flow counts for: the rules of evidence and leniency."""
