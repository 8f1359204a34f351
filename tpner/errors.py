"""Errors that a user can correct. Each message names the cause and the remedy."""


class TpnerError(Exception):
    """Base of the errors that the command line shows as a message, without a traceback."""


class DataError(TpnerError):
    """Input cannot be read or used, or output cannot be written."""


class ConfigError(TpnerError):
    """A setting, schema or recipe is wrong."""


class ModelError(TpnerError):
    """A backbone or a saved model cannot be loaded."""
