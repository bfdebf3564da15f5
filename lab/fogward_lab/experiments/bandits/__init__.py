"""`fogward experiment bandits`."""
