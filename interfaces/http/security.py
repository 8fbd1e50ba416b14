"""Access control: admits local clients or those with the token, and rejects browsers' cross-site requests."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address

from ontolore.errors import InputError

MIN_TOKEN_LENGTH = 16
SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
# A Host header: a bracketed IPv6 address or a name, then an optional port.
_HOST_PATTERN = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?", re.IGNORECASE)


class HttpError(Exception):
    """An error that becomes a response with the code `status`, and with `message` as its `error` field."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    """Return True if `host` is localhost or a loopback address. Names are not resolved.

    >>> [is_loopback(host) for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "localhost.example")]
    [True, True, True, False, False]
    """
    try:
        return host in ("127.0.0.1", "localhost") or ip_address(host).is_loopback
    except ValueError:
        return False


def validate_host_and_token(host: str, token: str | None) -> None:
    """Check that the server may listen on `host` with `token`.

    Args:
        host: The address or host name to listen on.
        token: The bearer token, or None.

    Raises:
        InputError: If `token` cannot be sent in a header, or if `host` is not a loopback address and `token` has
            fewer than MIN_TOKEN_LENGTH characters.
    """
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError("The token must be one or more printable ASCII characters, with no spaces.")
    if not is_loopback(host) and len(token or "") < MIN_TOKEN_LENGTH:
        raise InputError(
            f"{host or 'An empty host'} is not a loopback address, so other machines could read and change everything."
            f" Set ONTOLORE_TOKEN or --token to a secret of {MIN_TOKEN_LENGTH} characters or more."
        )


@dataclass(frozen=True)
class AccessPolicy:
    """Authorizes requests. If `token` is None, the Host header must name a loopback address instead."""

    token: str | None

    def authorize_request(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        """Check that a request may be served.

        Args:
            method: The HTTP method.
            path: The URL's path.
            headers: The request headers, with lower-case names.

        Raises:
            HttpError: 403 for a non-loopback Host or a cross-site request, or 401 for a missing or wrong token.
        """
        host = headers.get(b"host", b"")
        # This check defeats DNS rebinding: a site whose name resolves to this machine still sends that name.
        if self.token is None and not _is_loopback_host_header(host):
            raise HttpError(403, "Without a token, the Host header must be localhost or a loopback address.")
        is_page_navigation = method == "GET" and path == "/"
        if _is_cross_site(host, headers) and not is_page_navigation:
            raise HttpError(403, "Pages from other sites may not use this server.")
        if self.token is not None and not _is_public_path(path) and not _has_bearer_token(headers, self.token):
            raise HttpError(401, "Send the server's token in the header Authorization: Bearer TOKEN.")


def _is_loopback_host_header(host: bytes) -> bool:
    match = _HOST_PATTERN.fullmatch(host)
    return match is not None and is_loopback((match[1] or match[2]).decode().lower())


def _is_cross_site(host: bytes, headers: Mapping[bytes, bytes]) -> bool:
    """Use the Sec-Fetch-Site header if the browser sent one, and otherwise compare Origin with `host`."""
    if fetch_site := headers.get(b"sec-fetch-site"):
        return fetch_site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2].lower() != host.lower()


def _is_public_path(path: str) -> bool:
    return path in ("/", "/health") or path.startswith("/page/")


def _has_bearer_token(headers: Mapping[bytes, bytes], token: str) -> bool:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(credentials.strip(), token.encode())
