"""`fogward experiment transformer`: the Transformer on NSL-KDD and IoTID20."""
