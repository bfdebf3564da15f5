"""Turns flows into the matrix that detectors see. Start at `pipeline.py`."""
