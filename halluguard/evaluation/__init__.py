"""Measuring and calibrating a detector on labelled answers."""
