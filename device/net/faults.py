"""Spent credit and rate limits, which vendors report under many statuses and codes."""

import re

from device.messages.errors import Fault

_SPENT_CODES = re.compile(
    "credit_balance_exhausted|_(spend|usage)_limit_exceeded"  # OpenAI
    "|AccountOverdueError|ServiceOverdue|SetLimitExceeded|free trial quota"  # Ark
    "|Arrearage|FreeTierOnly|Free allocated quota"  # Qwen
    "|credit balance is too low"  # Anthropic
    r"|quota exceeded for types: \w+_lifetime"  # Doubao's speech services
)
_SPENT = re.compile(r"quota|\bbalance\b|arrear|overdue", re.IGNORECASE)
_BAD_KEY = re.compile(
    "API_KEY_INVALID|API key not valid|API key expired|pass a valid API key"
)  # Gemini's 400
_MODEL_GONE = re.compile(
    r"model_(not_found|decommissioned|deprecated|retired)|invalid_model|\bmodels?\b[^\n]{0,120}?"
    r"\b(retired|shut down|decommissioned|has been deprecated|end of its life"
    r"|no longer (available|supported))",
    re.IGNORECASE,
)
_TOO_OFTEN = re.compile(r"concurren|\bqp[ms]\b|too many|throttl|rate.?limit|slow_down", re.IGNORECASE)


def fault_in(said: str, usual: Fault) -> Fault:
    """For one code with several causes, which only the server's words tell apart."""
    if _SPENT_CODES.search(said):
        return Fault.NO_CREDIT
    if _TOO_OFTEN.search(said):
        return Fault.RATE_LIMITED
    return Fault.NO_CREDIT if _SPENT.search(said) else usual


def fault_of(status: int, said: str, host: str) -> Fault:
    """For a status from 400 to 499."""
    if status == 402 or _SPENT_CODES.search(said):
        return Fault.NO_CREDIT
    if status == 429:
        # Qwen gives OpenAI's code for spent credit to its limit on tokens per minute.
        spent = "insufficient_quota" in said and not host.endswith(".aliyuncs.com")
        return Fault.NO_CREDIT if spent else Fault.RATE_LIMITED
    if status == 403:
        return fault_in(said, Fault.KEY_REFUSED)
    return Fault.KEY_REFUSED if status == 401 or _BAD_KEY.search(said) else Fault.BAD_REQUEST


def says_gone(said: str) -> bool:
    """Whether a server's complaint is that it has no such model, or no longer has."""
    return bool(_MODEL_GONE.search(said))
