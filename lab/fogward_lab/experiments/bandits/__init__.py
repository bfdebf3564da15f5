"""`fogward experiment bandits`: the HATS-RL paper's policies on its Gaussian simulator."""
