"""gRPC under the fleet's mutual TLS."""
