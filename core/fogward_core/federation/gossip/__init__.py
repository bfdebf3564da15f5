"""What nodes tell each other, and whom they call."""
