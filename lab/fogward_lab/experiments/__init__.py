"""Measurements of the product, each behind `fogward experiment NAME`.

In each folder, `experiment.py` runs it and returns the results. `report.py` turns those into an
HTML page, or `tables.py` into tables for the terminal.
"""
