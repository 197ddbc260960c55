"""Hands a voice its text as a person would read it."""

from device.locales import Language, get_locale, written


def spoken(text: str, language: Language) -> str:
    return get_locale(language).spoken(text)


def after_clause(text: str, before: str, language: Language) -> str:
    return written.after_clause(text, before, get_locale(language))
