"""Where live flows come from."""
