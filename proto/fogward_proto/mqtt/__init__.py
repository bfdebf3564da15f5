"""The link to an MQTT broker, and the batches that travel on it."""
