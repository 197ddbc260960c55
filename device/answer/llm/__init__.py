"""Talking to an LLM: prompt, history and the streamed reply."""
