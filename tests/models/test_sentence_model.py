import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from askwise.models import Features
from askwise.service import InputError
from askwise.service.core.state.settings import MINILM
from askwise.service.pipeline.embedding import Embedder
from askwise.service.pipeline.model_files import file_finder
from askwise.service.pipeline.sentences import PINNED, SentenceModel
from support.data import missing
from support.hub import mock_hub

TEXT = "please refund me"


@pytest.fixture
def folder(tmp_path):
    find = file_finder(PINNED[MINILM])
    (tmp_path / "model/1_Pooling").mkdir(parents=True)
    for name in ("onnx/model.onnx", "tokenizer.json"):
        try:
            path = find(name)
        except InputError as error:
            missing(str(error))
        (tmp_path / "model" / path.name).symlink_to(path)
    return tmp_path / "model"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    yield from mock_hub(tmp_path / "cache", monkeypatch)


def declare(folder, pooling=None, **usage):
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling or {}))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(usage))
    return str(folder)


def token_states(folder, text):
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)[0][0]


def assert_embeds_as(model, vector):
    np.testing.assert_allclose(model([TEXT])[0], vector / np.linalg.norm(vector), atol=1e-5)


def test_the_declared_pooling_is_used(folder):
    states = token_states(folder, TEXT)
    for pooling, expected in [
        ({"pooling_mode": "cls"}, states[0]),
        ({"pooling_mode": ["max"]}, states.max(axis=0)),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, states[-1]),
    ]:
        assert_embeds_as(SentenceModel(declare(folder, pooling)), expected)


@pytest.mark.parametrize("mode", ["weightedmean", ["cls", "mean"]])
def test_other_poolings_are_refused(folder, mode):
    with pytest.raises(InputError, match=r"its pooling is .*mean; supported are"):
        SentenceModel(declare(folder, {"pooling_mode": mode}))


def test_the_declared_prompt_comes_before_each_text(folder):
    states, prompts = token_states(folder, f"query: {TEXT}"), {"passage": "x", "query": "query: "}
    assert_embeds_as(SentenceModel(declare(folder, prompts=prompts)), states.mean(axis=0))
    prompts = {"own": "query: ", "query": "x"}
    declare(folder, {"include_prompt": False}, prompts=prompts, default_prompt_name="own")
    assert_embeds_as(SentenceModel(str(folder)), states[3:].mean(axis=0))


def test_dense_layers_and_the_declared_length_are_used(folder):
    weights = np.random.default_rng(0).normal(size=(5, 384)).astype(np.float32) / 9
    (folder / "2_Dense").mkdir()
    tensors = {"linear.weight": weights, "linear.bias": np.ones(5, np.float32)}
    save_file(tensors, folder / "2_Dense/model.safetensors")
    config = folder / "2_Dense/config.json"
    config.write_text('{"activation_function": "torch.nn.modules.activation.Tanh"}')
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    pooled = token_states(folder, "please refund").mean(axis=0)
    assert_embeds_as(SentenceModel(str(folder)), np.tanh(weights @ pooled + 1))
    config.write_text('{"activation_function": "torch.nn.modules.activation.GELU"}')
    with pytest.raises(InputError, match="its module 2_Dense cannot be run"):
        SentenceModel(str(folder))


def test_weights_in_a_file_of_their_own_are_fetched(folder, tmp_path, hub):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    entry = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(entry, "model.onnx_data")
    onnxruntime.InferenceSession(folder / "model.onnx", options)
    hub.files = {f"onnx/{path.name}": path.read_bytes() for path in tmp_path.glob("model.onnx*")}
    hub.files["tokenizer.json"] = (folder / "tokenizer.json").read_bytes()
    assert_embeds_as(SentenceModel(MINILM), token_states(folder, TEXT).mean(axis=0))
    assert hub.revisions == {PINNED[MINILM].partition("@")[2]}


@pytest.mark.parametrize("file", ["1_Pooling/config.json", "config_sentence_transformers.json"])
def test_a_model_is_not_used_without_settings_that_failed_to_download(folder, hub, file):
    declare(folder, {"pooling_mode": "cls"}, prompts={"query": "query: "})
    hub.serve(folder)
    hub.failures[file] = 503
    with pytest.raises(InputError, match=f"^{file} of 'someone/model' could not be fetched"):
        SentenceModel("someone/model")
    hub.failures.clear()
    assert_embeds_as(SentenceModel("someone/model"), token_states(folder, f"query: {TEXT}")[0])


def test_the_default_model_starts_from_its_two_files_while_the_hub_is_down(folder, hub):
    hub.serve(folder)
    hub.files["onnx/model.onnx"] = hub.files.pop("model.onnx")
    hub.failures = dict.fromkeys(
        ["1_Pooling/config.json", "config_sentence_transformers.json"], 503
    )
    assert_embeds_as(SentenceModel(MINILM), token_states(folder, TEXT).mean(axis=0))


def test_vectors_saved_under_another_method_are_not_used():
    old, texts = Embedder(lambda texts: np.ones((1, 2))), Features(1, {}, [TEXT])
    old.extend(texts, keep=True)
    released = {name: old.state()[name] for name in ("keys", "vectors")}
    for method, expected in (("", 1), ("cls", 0)):
        new = Embedder(lambda texts: np.zeros((1, 2)), method)
        new.restore(released)
        assert (new.extend(texts, keep=False).blocks["embedding"] == expected).all()
