"""Behaviours: the things that an operator would recognise a host as doing, one in each file."""
