"""Flows from the kernel's connection tracking."""
