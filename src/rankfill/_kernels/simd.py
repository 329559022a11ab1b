"""Short vectors of doubles for kernels.

LLVM's loop vectoriser needs 16 or more steps to pay off, and our inner loops run over a rank of
about ten. These values map straight onto LLVM's vector type, which works on any processor.
Offsets count doubles from the start of a C-contiguous array and are not checked.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, models, register_model

Vector = Any

_FLAGS = ("contract", "reassoc")


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's name for a vector of `width` doubles."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.width))


def _pointer(context: Any, builder: Any, array_type: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(lanes).as_pointer())


def _loader(lanes: Lanes) -> Any:
    def load(typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_pointer(context, builder, array, args, lanes), align=8)

        return (lanes(array, types.intp), emit) if _is_plain(array) else None

    return intrinsic(load)


def _filler(lanes: Lanes) -> Any:
    def fill(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
            for lane in range(lanes.width):
                vector = builder.insert_element(vector, args[0], ir.IntType(32)(lane))
            return vector

        return lanes(types.float64), emit

    return intrinsic(fill)


def _arithmetic(instruction: str) -> Any:
    def operate(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=_FLAGS)

        return a(a, a), emit

    return intrinsic(operate)


def _is_plain(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


def _store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, array, args, lanes), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, lanes), emit) if _is_plain(array) else None


def _total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.extract_element(args[0], ir.IntType(32)(i)) for i in range(lanes.width)]
        while len(parts) > 1:
            half = len(parts) // 2
            pairs = zip(parts[:half], parts[half:], strict=True)
            parts = [builder.fadd(a, b, flags=_FLAGS) for a, b in pairs]
        return parts[0]

    return types.float64(lanes), emit


def _in_python(array: Any, offset: int, width: int) -> Any:
    return array.reshape(-1)[int(offset) : int(offset) + width]


load4, load8 = _loader(Lanes(4)), _loader(Lanes(8))
fill4, fill8 = _filler(Lanes(4)), _filler(Lanes(8))
add, subtract, multiply = _arithmetic("fadd"), _arithmetic("fsub"), _arithmetic("fmul")
store, total = intrinsic(_store), intrinsic(_total)

if config.DISABLE_JIT:
    # Kernels then run as Python, which cannot call intrinsics.
    load4, load8 = (lambda a, at, n=n: _in_python(a, at, n).copy() for n in (4, 8))
    fill4, fill8 = (partial(np.full, n, dtype=np.float64) for n in (4, 8))
    add, subtract, multiply, total = np.add, np.subtract, np.multiply, np.sum

    def store(array: Any, offset: int, lanes: Vector) -> None:
        _in_python(array, offset, lanes.size)[:] = lanes
