"""`fogward experiment hybrid`."""
