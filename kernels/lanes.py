"""Teaches Numba a vector of 16 values, which LLVM maps to whatever registers the CPU has.

Explicit vectors need no alias checks or scalar tails, keep accumulators in registers, and fix the
order of every sum. Operators work lane by lane, and scalars are repeated across the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
_INDEX = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of ``WIDTH`` values of one scalar type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _common(*operands: Any) -> Any:
    """Floats promote as Numba's scalars do; integers keep the type of the vector."""
    scalars = [getattr(operand, "dtype", operand) for operand in operands]
    floats = [scalar for scalar in scalars if isinstance(scalar, types.Float)]
    return max(floats) if floats else next(o.dtype for o in operands if isinstance(o, Vector))


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, WIDTH), list(values))


def _convert(context: Any, builder: Any, value: Any, source: Any, dtype: Any) -> Any:
    target = context.get_value_type(Vector(dtype))
    if not isinstance(source, Vector):
        scalar = context.cast(builder, value, source, dtype)
        first = builder.insert_element(target(ir.Undefined), scalar, _INDEX(0))
        return builder.shuffle_vector(first, first, _indices([0] * WIDTH))
    if source.dtype == dtype:
        return value
    if isinstance(source.dtype, types.Integer):
        return builder.sitofp(value, target)
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(value, target)


def _operands(context: Any, builder: Any, values: Any, sources: Any) -> list[Any]:
    dtype = _common(*sources)
    return [_convert(context, builder, v, s, dtype) for v, s in zip(values, sources, strict=True)]


def _is_float(value: Any) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    declared = ir.FunctionType(kind, [kind] * len(args))
    name = f"llvm.{name}.v{WIDTH}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_floats if _is_float(a) else on_integers)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(
        symbol, a, b
    )


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, b, a), b, a)


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Extend a Python operator or built-in of two arguments to vectors."""

    @type_callable(function)
    def infer(typer: Any) -> Any:
        def result_type(a: Any, b: Any) -> Any:
            if isinstance(a, Vector) or isinstance(b, Vector):
                return Vector(result or _common(a, b))
            return None

        return result_type

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_operands(context, builder, args, signature.args))


_add, _larger = _arithmetic("fadd", "add"), _extreme(">")
_define(operator.add, _add)
_define(operator.sub, _arithmetic("fsub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul"))
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.floordiv, ir.IRBuilder.sdiv)  # of integers that are not negative
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define(getattr(operator, _name), _comparison(_symbol), types.boolean)


def _primitive(result: Callable[..., Any]) -> Callable[..., Any]:
    """Turn an LLVM emitter into a function that kernels can call, given its result's type."""

    def register(emit: Callable[..., Any]) -> Any:
        def function(*args: Any) -> Any:
            raise TypeError(f"{emit.__name__} can only be called from a kernel")

        function.__name__ = function.__qualname__ = emit.__name__
        function.__doc__ = emit.__doc__
        type_callable(function)(lambda typer: result)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


@_primitive(lambda a, b: Vector(_common(a, b)))
def larger(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the greater value in each lane; the first if either is NaN."""
    return _larger(builder, *_operands(context, builder, args, signature.args))


@_primitive(lambda a, b: Vector(_common(a, b)))
def smaller(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the lesser value in each lane; the first if either is NaN."""
    return _extreme("<")(builder, *_operands(context, builder, args, signature.args))


@_primitive(lambda value: value)
def magnitude(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the absolute value in each lane."""
    return _call(builder, "fabs", *args)


@_primitive(lambda a, b, c: Vector(_common(a, b, c)))
def fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a·b + c, fused where the CPU can."""
    return _call(builder, "fmuladd", *_operands(context, builder, args, signature.args))


@_primitive(lambda mask, a, b: Vector(_common(mask, a, b) if _has_float(a, b) else types.int32))
def where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a in the lanes where the mask holds, and b elsewhere."""
    dtype = signature.return_type.dtype
    a, b = (_convert(context, builder, args[i], signature.args[i], dtype) for i in (1, 2))
    return builder.select(args[0], a, b)


def _has_float(*operands: Any) -> bool:
    return any(isinstance(getattr(o, "dtype", o), types.Float) for o in operands)


def _to_result(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _convert(context, builder, args[-1], signature.args[-1], signature.return_type.dtype)


@_primitive(lambda value: Vector(value))
def spread(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a scalar in every lane."""
    return _to_result(context, builder, signature, args)


@_primitive(lambda pointer, value: Vector(pointer.dtype))
def like(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a scalar or vector as lanes of the type that a pointer holds."""
    return _to_result(context, builder, signature, args)


@_primitive(lambda value: Vector(types.float32))
def narrow(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Round each lane to float32."""
    return _to_result(context, builder, signature, args)


@_primitive(lambda start: Vector(types.int32))
def positions(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return start, start + 1, ... across the lanes."""
    return builder.add(_to_result(context, builder, signature, args), _indices(range(WIDTH)))


@_primitive(lambda index: Vector(types.int64))
def widen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return 32-bit indices as 64-bit ones, for offsets that may be large."""
    return builder.sext(args[0], context.get_value_type(signature.return_type))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, int]:
    dtype = signature.args[0].dtype
    start = builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.int64)])
    vector = context.get_value_type(Vector(dtype))
    return builder.bitcast(start, vector.as_pointer()), dtype.bitwidth // 8


@_primitive(lambda pointer, start: Vector(pointer.dtype))
def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return ``pointer[start + lane]``."""
    address, align = _address(context, builder, signature, args)
    return builder.load(address, align=align)


@_primitive(lambda pointer, start, value: types.none)
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Set ``pointer[start + lane]``."""
    address, align = _address(context, builder, signature, args)
    value = _convert(context, builder, args[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, address, align=align)
    return context.get_dummy_value()


@_primitive(lambda value, lane: value.dtype)
def extract(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return one lane's value."""
    return builder.extract_element(*args)


@_primitive(lambda pointer, index: Vector(pointer.dtype))
def gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return ``pointer[index]`` for each lane's index."""
    result = context.get_value_type(signature.return_type)(ir.Undefined)
    for lane in map(_INDEX, range(WIDTH)):
        value = builder.load(builder.gep(args[0], [builder.extract_element(args[1], lane)]))
        result = builder.insert_element(result, value, lane)
    return result


@_primitive(lambda mask: types.int64)
def ballot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return an integer with one bit for each lane of a mask."""
    return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))


def _reduce(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    size = WIDTH
    while size > 1:
        size //= 2
        halves = (ir.VectorType(_INDEX, size)(list(range(s, s + size))) for s in (0, size))
        value = combine(builder, *(builder.shuffle_vector(value, value, h) for h in halves))
    return builder.extract_element(value, _INDEX(0))


@_primitive(lambda value: value.dtype)
def team_max(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the greatest of the lanes' values."""
    return _reduce(builder, args[0], _larger)


@_primitive(lambda value: value.dtype)
def team_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the sum of the lanes' values."""
    return _reduce(builder, args[0], _add)


@_primitive(lambda value: value)
def low_bits_to_exponent(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the float whose exponent field is the low bits of the given float's mantissa."""
    integers = ir.VectorType(ir.IntType(64), WIDTH)
    shifted = builder.shl(builder.bitcast(args[0], integers), integers([52] * WIDTH))
    return builder.bitcast(shifted, args[0].type)
