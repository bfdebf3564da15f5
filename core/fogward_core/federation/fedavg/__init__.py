"""An aggregator's rounds."""
