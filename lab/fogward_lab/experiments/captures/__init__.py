"""`fogward experiment captures`."""
