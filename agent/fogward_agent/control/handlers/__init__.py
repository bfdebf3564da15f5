"""The handlers of the control service, by subject. Every module here is loaded at start.

The command that calls a handler is in the file of the same name in fogward_cli/commands.
"""
