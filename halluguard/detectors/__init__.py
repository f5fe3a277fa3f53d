"""Detectors give each sentence a risk."""
