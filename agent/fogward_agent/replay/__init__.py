"""A node run over recorded traffic."""
