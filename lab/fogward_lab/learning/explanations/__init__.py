"""SHAP and LIME for a learner's verdicts."""
