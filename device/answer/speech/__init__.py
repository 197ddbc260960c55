"""From a model's text to clauses that are fit to speak."""
