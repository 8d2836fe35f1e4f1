"""The built-in models, which are both BERT, as an ONNX graph that multiplies 8-bit integers.

The libraries' own rounding takes one scale from a whole batch, so a text's vector would depend on
its neighbours, and workers would disagree. Here each token has its own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from askwise.models.features import Floats

_FUSED = {"BiasGelu", "MatMulIntegerToFloat", "MultiHeadAttention"}
_LARGEST_WEIGHT = 63  # with 127, sums overflow on processors that lack VNNI


def bert_graph(tensors: Mapping[str, Floats], config: Mapping[str, Any]) -> bytes:
    """From the tokens' first states to their last, for texts of one length."""
    graph, epsilon = _Graph(), config["layer_norm_eps"]

    def pair(name: str) -> tuple[Floats, Floats]:
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def normalized(name: str, states: str) -> str:
        return graph.add("LayerNormalization", states, *pair(f"{name}.LayerNorm"), epsilon=epsilon)

    def added(name: str, update: str, states: str) -> str:
        weights, bias = pair(f"{name}.dense")
        # The fused SkipLayerNormalization takes several times as long.
        biased = graph.add("Add", *graph.products(update, weights), bias)
        return normalized(name, graph.add("Add", biased, states))

    states = normalized("embeddings", "in")
    for layer in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        parts = [pair(f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        inputs = graph.products(states, *(weights for weights, _ in parts))
        bias, heads = np.concatenate([bias for _, bias in parts]), config["num_attention_heads"]
        attended = graph.add("MultiHeadAttention", *inputs, bias, num_heads=heads)
        states = added(f"{layer}.attention.output", attended, states)
        weights, bias = pair(f"{layer}.intermediate.dense")
        widened = graph.add("BiasGelu", *graph.products(states, weights), bias)
        states = added(f"{layer}.output", widened, states)
    return graph.serialized("in", states)


class _Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name that an earlier call returned, or numbers."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output, domain = f"node{len(self._nodes)}", "com.microsoft" if operator in _FUSED else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def products(self, states: str, *matrices: Floats) -> list[str]:
        step, zero = np.float32(1 / 127), np.uint8(128)
        largest = self.add("ReduceMax", self.add("Abs", states), axes=[2])
        scaled = self.add("Mul", states, self.add("Reciprocal", largest))
        tokens = self.add("QuantizeLinear", scaled, step, zero)
        products = []
        for matrix in matrices:
            scales = np.abs(matrix).max(axis=1) / _LARGEST_WEIGHT
            weights = np.rint(matrix.T / scales).astype(np.int8)
            product = self.add("MatMulIntegerToFloat", tokens, weights, step, scales, zero)
            products.append(self.add("Mul", product, largest))
        return products

    def serialized(self, *ends: str) -> bytes:
        first, last = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ends)
        graph = helper.make_graph(self._nodes, "bert", first, last, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        return bytes(model.SerializeToString())

    def _constant(self, numbers: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(numbers), name))
        return name
