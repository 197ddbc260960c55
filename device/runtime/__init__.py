"""Builds the components, runs the event loop, and offers them to the outside as one `Speaker`."""
