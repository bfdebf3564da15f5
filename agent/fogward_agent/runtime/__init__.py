"""What the process needs to run: logs, metrics, problems, signals and systemd."""
