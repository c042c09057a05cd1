"""The one exception that commands show without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them all."""
    names = {each.lower(): each for each in choices}
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}."
