"""`fogward experiment fedsvm`."""
