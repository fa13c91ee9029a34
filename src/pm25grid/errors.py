"""Failures that a user can put right. They are shown as a message, without a traceback."""


class InputError(Exception):
    """A setting or file cannot be used. The message names it, the cause and the remedy."""


class DownloadError(InputError):
    """A provider did not deliver. The message gives the provider's reason and never a credential."""
