"""The fleet's CA, keys, signatures and revocation list."""
