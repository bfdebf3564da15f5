"""`fogward experiment ddql`: double deep Q-learning on CICIDS2017, and social context."""
