"""Who may use the console: its options, sessions, and the checks on each request."""
