"""The aggregation rules, one in each file. They load numpy only when they run."""
