"""The steps from options to detectors, mostly those of `fogward train` and `fogward evaluate`."""
