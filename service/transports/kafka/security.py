"""TLS and SASL: kafka-python's options and tokens for them, and what the broker's refusals mean."""

import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote_plus

import httpx2
from kafka import errors
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import SaslMechanismAwsMskIam
from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import BaseModel, Field, SecretStr, ValidationError

from askwise.service.errors import AskwiseError, InputError
from askwise.service.settings.kafka import KafkaSettings
from askwise.service.transports.base import BrokerRefusal, BrokerUnavailable

_ABOUT_OUR_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "ACCESS_DENIED")
_TOKEN = r"^[A-Za-z0-9._~+/-]+=*$"  # RFC 6750
_ENDPOINT = "the token endpoint (kafka.sasl_oauth_token_url)"
_TIMEOUT = 4.0  # the client's network thread waits meanwhile
_MOST_BYTES = 1_000_000
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_SETTING = "setting kafka.sasl_mechanism: AWS_MSK_IAM"


def security_options(settings: KafkaSettings) -> dict[str, object]:
    options: dict[str, object] = {"security_protocol": settings.security_protocol}
    if settings.uses_tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.uses_sasl:
        options["sasl_mechanism"] = settings.sasl_mechanism
    if settings.sasl_mechanism == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = Tokens(settings)
    elif settings.sasl_mechanism == "AWS_MSK_IAM":
        prepare_iam()
    elif settings.uses_sasl:
        options["sasl_plain_username"] = settings.sasl_plain_username
        options["sasl_plain_password"] = secret(
            "sasl_plain_password", settings.sasl_plain_password, settings.sasl_plain_password_file
        )
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    """Made here, since the client takes a file that it cannot load for a broker that is down."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.check_hostname = settings.ssl_check_hostname
    if settings.ssl_cafile:
        with loading("ssl_cafile", "it holds no PEM certificate"):
            context.load_verify_locations(settings.ssl_cafile.expanduser())
    else:
        context.load_default_certs()
    if settings.ssl_crlfile:
        with loading("ssl_crlfile", "it holds no PEM revocation list"):
            context.load_verify_locations(settings.ssl_crlfile.expanduser())
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    if settings.ssl_ciphers:
        with loading("ssl_ciphers", "it names no cipher that OpenSSL has"):
            context.set_ciphers(settings.ssl_ciphers)
    if settings.ssl_certfile:
        _load_identity(context, settings, settings.ssl_certfile.expanduser())
    return context


def _load_identity(context: ssl.SSLContext, settings: KafkaSettings, certificate: Path) -> None:
    # With no password at all, OpenSSL would ask for one on the terminal.
    password = secret("ssl_password", settings.ssl_password, settings.ssl_password_file)
    with loading("ssl_certfile", "it holds no PEM certificate"):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(certificate)
    key = (settings.ssl_keyfile or certificate).expanduser()
    fault = "it holds no PEM key for ssl_certfile, or ssl_password is wrong or missing"
    with loading("ssl_keyfile", fault):
        context.load_cert_chain(certificate, key, password)


def refusal_in(error: BaseException, settings: KafkaSettings) -> str | None:
    """None for whatever a broker that is starting, stopping or out of reach could also cause."""
    if isinstance(error, TokenRefused):
        return f"needs a new token, but {error.args[0]}"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return f"refused the {settings.sasl_mechanism} login{_login_fault(error, settings)}"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"does not offer {settings.sasl_mechanism} there: check kafka.sasl_mechanism"
    if isinstance(error, errors.IllegalSaslStateError):
        return "takes no SASL login there: check the port and kafka.security_protocol"
    cause = next((c for c in (*error.args, error.__context__) if isinstance(c, ssl.SSLError)), None)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted ({cause.verify_message.rstrip('.')}): "
            "check kafka.ssl_cafile and the broker's host name"
        )
    reason = getattr(cause, "reason", None) or ""
    if "ALERT" in reason and any(word in reason for word in _ABOUT_OUR_CERTIFICATE):
        alert = reason.lower().replace("_", " ")
        return f"refused the TLS handshake ({alert}): most likely it {_certificate_fault(settings)}"
    return None


def likely_causes(settings: KafkaSettings) -> str:
    """A broker hangs up without a reason on a client that does not suit its port."""
    protocol = f"kafka.security_protocol {settings.security_protocol}"
    causes = f"it is down, or the address is wrong, or that port does not take {protocol}"
    return f"{causes}, or it {_certificate_fault(settings)}" if settings.uses_tls else causes


def _login_fault(error: BaseException, settings: KafkaSettings) -> str:
    if settings.sasl_plain_username:
        return f" of {settings.sasl_plain_username!r}: the user name or the password is wrong"
    advice = "check the token's issuer, audience, scope and expiry"
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        advice = "check the region, and that the policy allows kafka-cluster:Connect"
    reason = " ".join(str(error).rpartition("Error: ")[2].split())[:200]
    return f" ({reason}): {advice}"


def _certificate_fault(settings: KafkaSettings) -> str:
    fault = "does not trust" if settings.ssl_certfile else "wants a client certificate in"
    return f"{fault} kafka.ssl_certfile"


def secret(name: str, value: SecretStr | None, file: Path | None) -> str:
    if file is None:
        return value.get_secret_value() if value else ""
    with loading(f"{name}_file", "it is not UTF-8 text"):
        text = file.expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
    if not text:
        raise InputError(f"setting kafka.{name}_file: the file is empty")
    return text


@contextmanager
def loading(name: str, fault: str) -> Iterator[None]:
    """The path is left out: it may be the secret itself, put in the wrong setting."""
    try:
        yield
    except (ssl.SSLError, ValueError):
        raise InputError(f"setting kafka.{name}: {fault}") from None
    except OSError as error:
        raise InputError(f"setting kafka.{name}: cannot read the file: {error.strerror}") from None


class TokenRefused(errors.SaslAuthenticationFailedError):  # type: ignore[misc]
    """Carries the endpoint's refusal through the client."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """The client asks at each login, which a broker demands again before a token expires."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._get = TokenEndpoint(settings).token if settings.sasl_oauth_token_url else self._read
        self._get()  # the client would report a fault only as a broker that does not answer

    def token(self) -> str:
        try:
            return self._get()
        except BrokerRefusal as error:
            raise TokenRefused(str(error)) from None
        except AskwiseError as error:  # a file may be absent for a moment, while it is replaced
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._settings.oauth_extensions

    def _read(self) -> str:
        token = secret("sasl_oauth_token", None, self._settings.sasl_oauth_token_file).strip()
        if not re.fullmatch(_TOKEN, token):
            raise InputError("setting kafka.sasl_oauth_token_file: it must hold one token alone")
        return token


class _Grant(BaseModel):
    access_token: str = Field(pattern=_TOKEN)
    expires_in: float = 60


class _Denial(BaseModel):
    error: str = Field(pattern=r"^\w{1,60}$")  # its description might quote the secret


class TokenEndpoint:
    """Renews its token halfway through that token's life. All clients of a process share it."""

    def __init__(self, settings: KafkaSettings, clock: Callable[[], float] = time.time) -> None:
        self._settings, self._clock = settings, clock
        password = secret(
            "sasl_oauth_client_secret",
            settings.sasl_oauth_client_secret,
            settings.sasl_oauth_client_secret_file,
        )
        self._login = quote_plus(settings.sasl_oauth_client_id or ""), quote_plus(password)
        authorities = settings.sasl_oauth_cafile and settings.sasl_oauth_cafile.expanduser()
        with loading("sasl_oauth_cafile", "it holds no PEM certificate"):
            self._tls = ssl.create_default_context(cafile=authorities)
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        with self._lock:
            if (now := self._clock()) >= self._renew_at:
                try:
                    grant = self._fetch()
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                except BrokerUnavailable:
                    if self._clock() >= self._expires_at:
                        raise
                self._renew_at = (now + self._expires_at) / 2
            return self._token

    def _fetch(self) -> _Grant:
        form = {"grant_type": "client_credentials"}
        if self._settings.sasl_oauth_scope:
            form["scope"] = self._settings.sasl_oauth_scope
        status, body = self._post(form)
        if not httpx2.codes.is_success(status):
            raise self._failure(status, body)
        try:
            return _Grant.model_validate_json(body)
        except ValidationError:
            raise BrokerRefusal(f"{_ENDPOINT} gave no access_token: check the address") from None

    def _post(self, form: dict[str, str]) -> tuple[int, bytes]:
        try:
            with httpx2.stream(
                "POST",
                str(self._settings.sasl_oauth_token_url),
                data=form,
                auth=self._login,
                headers={"Accept-Encoding": "identity"},  # so that the limit on its size holds
                timeout=_TIMEOUT,
                verify=self._tls,
                follow_redirects=False,  # the secret is for this address alone
            ) as response:
                return response.status_code, next(response.iter_raw(_MOST_BYTES), b"")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            if untrusted := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", str(error)):
                raise BrokerRefusal(
                    f"{_ENDPOINT} has a certificate that is not trusted "
                    f"({untrusted[1]}): check kafka.sasl_oauth_cafile"
                ) from None
            raise BrokerUnavailable(f"{_ENDPOINT} is not available: {error}") from None

    def _failure(self, status: int, body: bytes) -> AskwiseError:
        reason = f"HTTP {status}"
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING:
            return BrokerUnavailable(f"{_ENDPOINT} is not available: {reason}")
        with suppress(ValidationError):
            reason += f", {_Denial.model_validate_json(body).error}"
        return BrokerRefusal(
            f"{_ENDPOINT} refused the client {self._settings.sasl_oauth_client_id!r} ({reason}): "
            "check the address, the client's id and secret, and the scope"
        )


class _Login(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """Credentials are looked up anew for each connection, and their source may be down."""

    def auth_bytes(self) -> bytes:
        try:
            return bytes(super().auth_bytes())
        except Exception as error:  # where there are none, it is an AttributeError
            raise errors.KafkaConnectionError(f"no AWS credentials: {error!r}") from None


def prepare_iam() -> None:
    """The client would report what is missing only as a broker that does not answer."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise InputError(f"{_SETTING} needs askwise's `aws` extra installed") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise InputError(f"{_SETTING} needs the cluster's region: set AWS_DEFAULT_REGION")
        if (credentials := session.get_credentials()) is None:
            raise InputError(f"{_SETTING} finds no AWS credentials: give it a role or a profile")
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise InputError(f"{_SETTING} cannot get AWS credentials: {error}") from None
    register_sasl_mechanism("AWS_MSK_IAM", _Login, overwrite=True)
