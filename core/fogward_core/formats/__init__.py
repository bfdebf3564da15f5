"""Readers of flow logs, NetFlow exports, packet captures and JSON messages. Start at `files.py`."""
