"""The cascade: speech to text, then a command or an LLM, then text to speech."""

# Moonshine's process also runs the grammar, so it lives above both `asr` and `answer`.
MOONSHINE_CHILD = f"{__name__}.recogniser_child"
