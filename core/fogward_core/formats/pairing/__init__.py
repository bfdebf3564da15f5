"""The pairing of one-way records and packets into flows."""
