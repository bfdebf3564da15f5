"""What the operator commands share: their options, finding the agents, and calling them."""
