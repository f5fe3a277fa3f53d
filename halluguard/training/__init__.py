"""Training a checker."""
