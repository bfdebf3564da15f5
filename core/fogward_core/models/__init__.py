"""Model files and priors, and those that ship with Fogward."""
