"""What Fogward's processes share in order to talk: messages, keys, and MQTT and gRPC links."""
