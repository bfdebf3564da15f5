"""Labels: which flows they mean, and how they reach the detector."""
