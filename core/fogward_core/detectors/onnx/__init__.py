"""Detectors that run the ONNX graph of a model file."""
