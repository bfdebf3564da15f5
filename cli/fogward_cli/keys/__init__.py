"""What `fogward init` and `fogward revoke` do besides calling the CA."""
