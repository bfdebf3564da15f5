"""The agent's settings, and how they are loaded."""
