"""The neural models behind the detectors."""
