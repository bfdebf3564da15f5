"""Shows the gateway and its devices in Home Assistant, through MQTT discovery."""
