"""`fogward experiment transformer`."""
