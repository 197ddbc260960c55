"""The local speech recognition models, which run in a child process."""
