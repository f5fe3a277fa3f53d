"""The second opinion: what the detector doubts goes to a language model, which decides."""

from halluguard.review.review import Review

__all__ = ["Review"]
