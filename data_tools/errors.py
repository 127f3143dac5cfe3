"""The one error that a mistake in the data, or in what is asked of it, raises."""


class DataError(ValueError):
    """Missing, damaged or unsuitable data. The message gives the cause and the cure."""
