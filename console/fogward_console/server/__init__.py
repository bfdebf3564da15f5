"""The HTTP server that carries the pages."""
