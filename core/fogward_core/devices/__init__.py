"""Which device sent a flow, and which addresses it holds."""
