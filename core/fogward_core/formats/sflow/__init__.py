"""sFlow version 5, in which switches send the first bytes of sampled packets."""
