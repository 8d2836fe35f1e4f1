"""Any model of sentence-transformers, on a GPU if there is one."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from transformers.utils import logging

from askwise.models.features import Floats
from askwise.service.pipeline.sentences.encoder import prompt_for_labelling

_LONGEST = 2**16  # tokens, for a model that has no limit


class TorchEncoder:
    method = "sentence-transformers"

    def __init__(self, folder: Path) -> None:
        for pickled in folder.glob("[0-9]_*/pytorch_model.bin"):
            if not pickled.with_name("model.safetensors").exists():
                raise ValueError(f"{pickled} is pickled; save the model again, as safetensors")
        logging.disable_progress_bar()
        model = SentenceTransformer(
            str(folder), local_files_only=True, model_kwargs={"use_safetensors": True}
        )
        self._model, self._lock = model.float(), threading.Lock()  # a tokenizer serves one thread
        self._prompt = prompt_for_labelling(model.prompts, model.default_prompt_name)
        self.most_tokens = int(min(model.max_seq_length or _LONGEST, _LONGEST))

    def __call__(self, texts: Sequence[str]) -> Floats:
        with self._lock:
            vectors = self._model.encode(list(texts), prompt=self._prompt, show_progress_bar=False)
        return np.asarray(vectors)
