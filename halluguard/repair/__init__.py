"""SHARS: rewriting flagged sentences, and sending the model back to write them again."""
