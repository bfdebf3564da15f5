"""The default detector, `pooled`, which adds up the labels of the whole fleet."""
