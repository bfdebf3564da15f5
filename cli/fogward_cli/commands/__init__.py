"""The commands, each with the view that prints its result.

A command imports what is heavy only when it runs, because `--help` imports them all.
"""
