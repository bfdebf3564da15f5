"""Runs the detectors and rules that researchers write in files of their own."""
