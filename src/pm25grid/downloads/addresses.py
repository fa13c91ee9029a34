"""Addresses as they may be shown and recorded."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
_SECRET = re.compile(r"(?i)([?&][\w.-]*(?:key|token|secret|pass\w*|sig\w*|credential|auth\w*)=)[^&\s]*")


def without_credentials(text: str) -> str:
    """The text, with the user, password, keys and signatures taken out of any address in it."""
    return _SECRET.sub(r"\1...", _USER.sub("", text))
