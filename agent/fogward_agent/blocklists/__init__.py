"""Reads, downloads and caches the lists of the setting `blocklists`."""
