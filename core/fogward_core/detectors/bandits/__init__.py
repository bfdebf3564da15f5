"""The bandits of the HATS-RL paper, and its static baseline."""
