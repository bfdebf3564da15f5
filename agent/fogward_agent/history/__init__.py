"""What has happened at a node, and the orders that can still be undone."""
