"""Who may call: this machine alone, or whoever holds the token."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from monocf.errors import SettingError

TOKEN_VARIABLE = "MONOCF_TOKEN"
_MAKE_ONE = f"export {TOKEN_VARIABLE}=$(python -c 'import secrets; print(secrets.token_urlsafe())')"
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    local: bool = True
    token: str | None = field(default=None, repr=False)

    @classmethod
    def for_address(cls, host: str, environment: Mapping[str, str]) -> Self:
        token = environment.get(TOKEN_VARIABLE, "").strip() or None
        if token is None and not _is_loopback(host):
            raise SettingError(
                f"Other machines could reach {host!r}, so callers need a token. Set one first: {_MAKE_ONE}"
            )
        if token is not None and not re.fullmatch("[!-~]{16,}", token):
            raise SettingError(
                f"{TOKEN_VARIABLE} is too short, or holds a space or a character outside ASCII. "
                f"Expected at least 16 letters, digits or signs: {_MAKE_ONE}"
            )
        return cls(_is_loopback(host), token)

    def knows_host(self, header: str) -> bool:
        """A web page can point a name of its own at loopback. Elsewhere the token keeps such a page out."""
        match = _HOST_HEADER.fullmatch(header)
        return not self.local or (match is not None and _is_loopback(match[1] or match[2]))

    def admits(self, authorization: str) -> bool:
        if self.token is None:
            return True
        scheme, _, given = authorization.partition(" ")
        # Digests are all of one length, so the time taken does not tell the token's.
        ours, theirs = (hashlib.sha256(text.encode()).digest() for text in (self.token, given.strip()))
        return hmac.compare_digest(ours, theirs) and scheme.lower() == "bearer"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
