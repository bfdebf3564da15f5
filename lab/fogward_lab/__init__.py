"""The research tools: data sets, learners, a fleet simulator, experiments and their reports."""
