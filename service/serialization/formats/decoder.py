"""Records in a producer's own format, read by the function that the setting `decoder` names."""

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats.base import Decoded, Deserializer, as_json
from askwise.service.settings.plugins import load_callable


class DecoderDeserializer(Deserializer):
    def __init__(self, reference: str) -> None:
        self._reference = reference
        try:
            self._function = load_callable(reference)
        except InputError as error:
            raise InputError(f"setting decoder: {error}") from None

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        try:
            return Decoded(as_json(self._function(value)))
        except Rejected:
            raise
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error!s:.500}"
            raise Rejected("undecodable", f"decoder {self._reference} failed: {cause}") from None
