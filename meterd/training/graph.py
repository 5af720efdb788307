"""Writes ONNX graphs as ordinary arithmetic.

A value has one row a quantity and one column a sample, so that ONNX Runtime's elementwise
operators, and joining and splitting, all work on contiguous memory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from meterd.inference.model_set import open_session

_OPSET, _IR_VERSION = 18, 8
_CHUNK = 4096


def _operator(name: str, *, reflected: bool = False) -> Callable[["Value", "Operand"], "Value"]:
    def apply(self: "Value", other: "Operand") -> "Value":
        result_type = np.bool_ if name.endswith("Equal") else None
        return op(name, *((other, self) if reflected else (self, other)), dtype=result_type)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a constant, or the result of an operator."""

    operator: str
    dtype: np.dtype[Any]
    operands: tuple["Value", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    __array_ufunc__ = None  # so that `array * value` comes here
    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __le__, __ge__ = _operator("LessOrEqual"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")

    def row(self, index: int) -> "Value":
        return self.rows([index])

    def rows(self, indices: Sequence[int]) -> "Value":
        return op("Gather", self, constant(indices, np.int64))

    def clip(self, lowest: float, highest: float) -> "Value":
        return op("Clip", self, lowest, highest)

    def within(self, limits: Sequence[tuple[float, float]]) -> "Value":
        """Whether every row of a sample lies within its limits."""
        lowest, highest = np.array(limits).T[:, :, None]
        passed = (self >= lowest) & (self <= highest)
        return linear(np.ones(len(limits)), passed.astype(np.float32)) >= len(limits)

    def astype(self, dtype: DTypeLike) -> "Value":
        return op("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


Operand = Value | ArrayLike


def placeholder(name: str, shape: Sequence[int | None]) -> Value:
    return Value("input", np.dtype(np.float64), attributes={"name": name, "shape": shape})


def constant(array: ArrayLike, dtype: DTypeLike) -> Value:
    return Value("constant", np.dtype(dtype), attributes={"array": np.asarray(array, dtype)})


def op(name: str, *operands: Operand, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
    """Any ONNX operator with one result. Numbers take the type of the first `Value`."""
    like = np.dtype(dtype) if name == "Where" else _first(operands).dtype
    values = tuple(x if isinstance(x, Value) else constant(x, like) for x in operands)
    return Value(name, np.dtype(dtype or like), values, attributes)


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    return op("Where", condition, chosen, otherwise, dtype=_first([chosen, otherwise]).dtype)


def stack(*values: Value) -> Value:
    return op("Concat", *values, axis=0)


def linear(weights: ArrayLike, value: Value, offsets: ArrayLike | None = None) -> Value:
    """`weights @ value + offsets`, with one offset a row."""
    bias = [] if offsets is None else [np.reshape(offsets, (-1, 1))]
    return op("Gemm", np.atleast_2d(weights), value, *bias)


def to_onnx(outputs: Mapping[str, Value]) -> bytes:
    """A model of these outputs, with only the inputs and operators that they need."""
    graph = helper.make_graph([], "meterd", [], [])
    names = {value: name for name, value in outputs.items()}
    done: set[Value] = set()

    def visit(value: Value) -> str:
        if value not in done:
            operands = [visit(operand) for operand in value.operands]
            name = names.setdefault(value, value.attributes.get("name", f"v{len(done)}"))
            done.add(value)
            if value.operator == "input":
                graph.input.append(_declare(name, value, value.attributes["shape"]))
            elif value.operator == "constant":
                graph.initializer.append(numpy_helper.from_array(value.attributes["array"], name))
            else:
                graph.node.append(
                    helper.make_node(value.operator, operands, [name], **value.attributes)
                )
        return names[value]

    graph.output.extend([_declare(visit(value), value, None) for value in outputs.values()])
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )
    content: bytes = onnx.shape_inference.infer_shapes(model, strict_mode=True).SerializeToString()
    return content


def evaluate(values: Sequence[Value], **inputs: np.ndarray) -> list[np.ndarray]:
    """Runs part of a graph, so that training sees exactly what the finished model will."""
    outputs = {f"result{index}": op("Identity", value) for index, value in enumerate(values)}
    session = open_session(to_onnx(outputs))
    count = next(iter(inputs.values())).shape[1]
    parts = [
        session.run(None, {name: x[:, start : start + _CHUNK].copy() for name, x in inputs.items()})
        for start in range(0, count, _CHUNK)
    ]
    return [np.hstack(results) for results in zip(*parts, strict=True)]


def _first(operands: Sequence[Operand]) -> Value:
    return next(operand for operand in operands if isinstance(operand, Value))


def _declare(name: str, value: Value, shape: Sequence[int | None] | None) -> onnx.ValueInfoProto:
    sizes = [size or "samples" for size in shape] if shape else None
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), sizes)
