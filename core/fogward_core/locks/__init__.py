"""Locks, which let a device open only what its profile has."""
