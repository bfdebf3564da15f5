"""Logs and tables: Zeek, Suricata, Argus, CSV and JSON."""
