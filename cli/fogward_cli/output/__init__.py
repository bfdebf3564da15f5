"""Prints results for people: tables, sentences and summaries."""
