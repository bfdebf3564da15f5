"""Runs `fogward demo`, a whole fleet on loopback, and plays the traffic of `fogward generator`."""
