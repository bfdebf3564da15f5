"""The SQLite files state.db and orders.db."""
