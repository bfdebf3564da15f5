"""Files, tasks, names and look-ups, as every process needs them."""
