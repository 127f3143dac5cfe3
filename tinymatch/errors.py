"""The error that a user can put right."""


class TinymatchError(ValueError):
    """A mistake in a setting, a file or the set-up. The message names the cause and the cure."""
