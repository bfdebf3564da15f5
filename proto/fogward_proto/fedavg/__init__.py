"""The client side of FedAvg through an aggregator, and secure aggregation."""
