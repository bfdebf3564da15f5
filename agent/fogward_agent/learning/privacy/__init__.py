"""Differential privacy for what `svm` and `ddql` share."""
