"""Reading an answer: its sentences, quantities and language."""
