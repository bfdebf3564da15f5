"""The site and its devices: who sent a flow, who holds an address, and who is exempt."""
