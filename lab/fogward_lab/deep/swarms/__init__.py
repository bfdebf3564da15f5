"""BMUJFO, its two parents and its rivals: searches for a minimum that need no gradient."""
