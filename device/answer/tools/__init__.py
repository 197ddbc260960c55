"""The tools that an LLM may call."""
