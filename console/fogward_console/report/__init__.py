"""The report of `fogward replay`."""
