"""The tools that an LLM may call: one file for each `ToolProvider`."""
