"""What the model was given, and the parts of it that bear on a sentence."""
