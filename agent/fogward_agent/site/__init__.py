"""What the gateway finds out about the network around it."""
