"""`fogward experiment ddql`."""
