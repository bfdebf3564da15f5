"""Keeps an agent's state across restarts. `opening` loads it, and `saver` writes it."""
