"""Runs training, changes of model, and rounds with an aggregator."""
