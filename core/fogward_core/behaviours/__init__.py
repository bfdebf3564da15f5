"""The rules of evidence and leniency, which say how much a flagged flow counts against a host."""
