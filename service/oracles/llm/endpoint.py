"""One request to a chat-completions endpoint, in the dialect that the server turns out to speak."""

import os
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, NonNegativeInt, ValidationError

from askwise.service.core.instance import Json
from askwise.service.errors import InputError, printable, quoted
from askwise.service.oracles.call.failures import Again, Halt, redacted
from askwise.service.oracles.llm.prompt import Prompt
from askwise.service.settings.settings import LlmSettings

_OPENAI = "https://api.openai.com/v1"
_OWN_HEADERS = re.compile("host|accept.*|connection|content-.*|user-agent")
_TOO_LONG = re.compile(
    r"context.(length|size|window)|too.(long|large)|maximum.* tokens|input token count", re.I
)
_FILTERED = re.compile(r"content.(filter|policy|management)|moderation|flagged", re.I)
_OF_THE_FORMAT = re.compile(r"response.format|schema|json.(object|mode)|grammar", re.I)
_NEXT_FORMAT = {"json_schema": "json_object", "json_object": None}


class Unserved(Exception):
    """The server did no work, so nothing is owed. `failure_of` reads the status and headers."""

    def __init__(self, text: str, status: int | None = None, headers: object = None) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers


class TooLong(Unserved):
    pass


class _Message(BaseModel):
    content: str | list[Json] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice]
    usage: _Usage | None = None


class Reply(NamedTuple):
    text: str | None  # None if the model or the server's filter refused
    is_cut_off: bool = False
    tokens: tuple[int, int] | None = None  # read and written, if the server says


class Endpoint:
    """Any thread may use it. No text that leaves it holds the key."""

    def __init__(self, settings: LlmSettings, timeout: float) -> None:
        if settings.url is None:
            raise InputError(f"name the model's endpoint with --llm-url, such as {_OPENAI}")
        try:
            import openai
        except ImportError:
            raise InputError("a language model needs askwise's `llm` extra installed") from None
        self._settings, self.url = settings, settings.url.rstrip("/")
        self._key = settings.key.get_secret_value().strip() if settings.key else ""
        # What the environment holds for OpenAI's client is meant for one endpoint alone.
        self._is_usual = self.url == (os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        if self._is_usual and not self._key:
            self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise InputError("the endpoint's key has a space or a character that no key has")
        http = httpx2.Client(
            event_hooks={"request": [self._sign]},
            limits=httpx2.Limits(max_connections=None),
            trust_env=urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )
        self._client = openai.OpenAI(
            base_url=self.url, api_key="unset", max_retries=0, timeout=timeout, http_client=http
        )
        self.format: str | None = "json_schema"
        self._limit_name, self._defaults = "max_tokens", {"temperature": 0}
        self._has_served = False

    def ask(self, prompt: Prompt, reply_tokens: int) -> Reply:
        """Raises Again once it has dropped something that the server does not take."""
        import openai

        body: dict[str, Any] = self._defaults | self._settings.params
        body[self._limit_name] = reply_tokens
        if kind := self.format:
            schema = {"json_schema": {"name": "labels", "strict": True, "schema": prompt.schema}}
            body["response_format"] = {"type": kind} | (schema if kind == "json_schema" else {})
        body |= {"model": self._settings.model, "messages": prompt.messages}
        try:
            raw = self._client.post("chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return self._rejected(error.response, body)
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise Unserved(f"cannot reach {self.url}: {error.__cause__}") from None
            raise
        try:
            completion = _Completion.model_validate_json(raw.content)
            choice, usage = completion.choices[0], completion.usage or _Usage()
        except (ValidationError, IndexError):
            kind_of_error = ValueError if self._has_served else Halt
            raise kind_of_error(f"{self.url} did not reply with a chat completion") from None
        self._has_served, tokens = True, None
        if (read := usage.prompt_tokens) and usage.completion_tokens is not None:
            # Some servers count a model's thinking only in the total.
            tokens = read, max(usage.completion_tokens, (usage.total_tokens or 0) - read)
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Reply(None, tokens=tokens)
        if isinstance(text := choice.message.content or "", list):
            text = "".join(str(part.get("text", "")) for part in text)
        return Reply(self._without_key(text), choice.finish_reason == "length", tokens)

    def close(self) -> None:
        self._client.close()

    def _sign(self, request: httpx2.Request) -> None:
        for name in list(request.headers):
            if name == "authorization" or not (self._is_usual or _OWN_HEADERS.fullmatch(name)):
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _without_key(self, text: str) -> str:
        """A local server's key may be a placeholder, as short as a label's name."""
        return text.replace(self._key, "***") if len(self._key) >= 8 else text

    def _rejected(self, response: httpx2.Response, body: Json) -> Reply:
        status, text = response.status_code, self._without_key(response.text[:10_000])
        said = printable(" ".join(redacted(text).split())[:300])
        where, is_invalid = f"{self.url} (HTTP {status})", status in (400, 413, 422, 501)
        if status in (400, 403) and _FILTERED.search(text):
            return Reply(None, tokens=(0, 0))
        if status in (401, 403):  # its text may repeat a part of the key
            cause = "refuses the key" if self._key else "wants a key"
            raise Halt(f"{where} {cause}; set ASKWISE_LLM__KEY to one that may use this model")
        if status == 402 or "insufficient_quota" in text:
            raise Halt(f"{where} says that the account has no credit left")
        if status in (404, 405) or status < 400:  # a redirect would lead where nobody named
            model = quoted(self._settings.model)
            raise Halt(f"{where} does not serve {model}; check --llm and --llm-url. {said}".strip())
        if is_invalid and (status == 413 or _TOO_LONG.search(text)):
            raise TooLong(said, status)
        if is_invalid or (status == 500 and _OF_THE_FORMAT.search(text)):
            if self._adapt(text, body):
                raise Again
            if not self._has_served:
                raise Halt(f"{where} rejects the request: {said}")
        raise Unserved(said, status, response.headers)

    def _adapt(self, complaint: str, sent: Json) -> bool:
        """By what was sent, since the calls under way all meet the same complaint."""
        if "max_tokens" in sent and "max_completion_tokens" in complaint:
            self._limit_name = "max_completion_tokens"
        elif "temperature" in complaint and "temperature" in sent.keys() - self._settings.params:
            self._defaults = {}
        elif "response_format" in sent and (
            _OF_THE_FORMAT.search(complaint) or not self._has_served
        ):
            if self.format == (kind := sent["response_format"]["type"]):
                self.format = _NEXT_FORMAT[kind]
        else:
            return False
        return True
