"""Quantities, dates, units and references: finding them, comparing them, and calculating with them."""
