"""An experiment's result as tables for the terminal, and as an HTML page."""
