"""Keep logins out of messages, reports and the cache."""

import re
from urllib.parse import unquote, urlsplit, urlunsplit

_LOGIN = re.compile(r"(?<=://)[^\s/]+@")
_QUERY = re.compile(r"""(://[^\s?]{1,2000}\?)\S*[^\s:;,.'")]""")


def redact(text: str) -> str:
    """The text without the logins and queries (signed links, tokens) of its URLs."""
    return _QUERY.sub(r"\1***", _LOGIN.sub("***@", text))


def split_login(url: str) -> tuple[str, tuple[str, str] | None]:
    """The URL without its login, and the user and password."""
    parts = urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    if not at:
        return url, None
    user, _, password = login.partition(":")
    return urlunsplit(parts._replace(netloc=host)), (unquote(user), unquote(password))
