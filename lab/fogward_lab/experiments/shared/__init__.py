"""What the experiments share: their settings, and how they compare learners and report that."""
