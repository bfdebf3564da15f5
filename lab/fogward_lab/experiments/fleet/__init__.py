"""`fogward experiment fleet` and `fogward experiment liars`."""
