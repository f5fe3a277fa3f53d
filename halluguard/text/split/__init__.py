"""Cutting text into sentences and layout, as it arrives."""
