"""Label Studio's HTTP API, with either kind of token."""

import re
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx2
from pydantic import SecretStr
from pydantic_core import from_json, to_json

from askwise.service.errors import AskwiseError, InputError

_TIMEOUT_SECONDS = 60.0
LONGEST_CAUSE = 300


class Away(AskwiseError):
    """Label Studio may answer later."""


class Refusal(AskwiseError):
    """Sending the same again would not help."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, url: str, token: SecretStr) -> None:
        self.url = _checked(url)
        self.clock = datetime.now(UTC)  # the server's, at its latest response
        self._token = SecretStr(token.get_secret_value().strip())
        if not re.fullmatch(r"[!-~]+", self._token.get_secret_value()):
            raise InputError("the token for Label Studio must be one word of ASCII characters")
        self._access: SecretStr | None = None
        self._tls = ssl.create_default_context()

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        path = f"{path}?{urlencode(query)}" if query else path
        token = self._token.get_secret_value()
        if token.count(".") != 2:  # a personal token is a JWT, which buys short-lived ones
            return self._send(method, path, body, f"Token {token}")
        if self._access is not None:
            try:
                return self._send(method, path, body, f"Bearer {self._access.get_secret_value()}")
            except Refusal as refusal:
                if refusal.status != 401:
                    raise
        access = self._send("POST", "token/refresh/", {"refresh": token}, None)["access"]
        self._access = SecretStr(access)
        return self._send(method, path, body, f"Bearer {access}")

    def _send(self, method: str, path: str, body: object, authorization: str | None) -> Any:
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        headers |= {"Authorization": authorization} if authorization else {}
        try:
            response = httpx2.request(
                method,
                f"{self.url}/api/{path}",
                content=None if body is None else to_json(body),
                headers=headers,
                timeout=_TIMEOUT_SECONDS,
                verify=self._tls,
                follow_redirects=False,  # the token is for this address alone
            )
        except httpx2.HTTPError as error:
            raise Away(f"Label Studio at {self.url} cannot be reached: {error}") from None
        if not response.is_success:
            raise self._failure(response, f"{method} /api/{path.partition('?')[0]}")
        with suppress(ValueError):
            self.clock = parsedate_to_datetime(response.headers.get("Date", ""))
        try:
            return from_json(response.content) if response.content else None
        except ValueError:  # such as a proxy's page of apology
            raise Away(f"{self.url} did not answer as Label Studio does") from None

    def _failure(self, response: httpx2.Response, request: str) -> AskwiseError:
        status, cause = response.status_code, response.reason_phrase
        with suppress(ValueError, AttributeError):
            said = from_json(response.content)
            cause = str(said.get("validation_errors") or said.get("detail") or said)
        for secret in filter(None, [self._token, self._access]):
            cause = cause.replace(secret.get_secret_value(), "***")
        answer = f"{status}: {cause[:LONGEST_CAUSE]}"
        if status >= 500 or status in (408, 429):
            return Away(f"Label Studio at {self.url} answered {request} with {answer}")
        if status == 401:
            return Refusal(status, f"Label Studio at {self.url} refused the token ({answer})")
        if status < 400:
            return Refusal(status, f"{self.url} redirects; give Label Studio's own address")
        return Refusal(status, f"Label Studio at {self.url} refused {request} ({answer})")


def _checked(url: str) -> str:
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(url)
        is_plain = not (parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0)
        if parts.scheme in ("http", "https") and httpx2.URL(url).host and is_plain:
            return url.rstrip("/")
    raise InputError("--url takes an address such as https://studio.example.com, with no password")
