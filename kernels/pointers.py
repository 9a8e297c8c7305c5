"""Pointer operations for compiled kernels. The same LLVM serves the CPU and CUDA."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic, models, register_model

from .structs import Struct, StructClass, dtype_of, pointee


class StructType(types.Record):
    """A Numba record that may hold typed pointers, which NumPy's own cannot."""

    def __init__(self, struct: StructClass) -> None:
        self.struct = struct
        fields = [
            (name, {"type": numba_type(field), "offset": self.dtype.fields[name][1]})
            for name, field in struct.__annotations__.items()
        ]
        super().__init__(fields, self.dtype.itemsize, aligned=True)
        self.name = struct.__name__

    @property
    def dtype(self) -> Any:
        return dtype_of(self.struct)

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.name, ()


register_model(StructType)(models.RecordModel)


@cache
def numba_type(annotation: Any) -> Any:
    """Return the type in which kernels see a field or a whole structure."""
    if target := pointee(annotation):
        return types.CPointer(numba_type(target))
    return (
        StructType(annotation)
        if issubclass(annotation, Struct)
        else from_dtype(dtype_of(annotation))
    )


def from_address(struct: StructClass) -> Any:
    """Return a kernel function that reads an integer as the address of a ``struct``."""
    record = numba_type(struct)

    @intrinsic
    def cast(typer: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(record))

        return record(types.int64), emit

    return cast


def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    raw = builder.bitcast(args[0], ir.IntType(8).as_pointer())
    moved = builder.gep(raw, [builder.mul(args[1], args[1].type(size))])
    return builder.bitcast(moved, context.get_value_type(signature.return_type))


@intrinsic
def at(typer: Any, pointer: Any, offset: Any) -> Any:
    """Return the pointer ``offset`` elements further on. Offsets are 64-bit."""
    return pointer(pointer, types.int64), _advance


@intrinsic
def item(typer: Any, pointer: Any, index: Any) -> Any:
    """Return one structure of an array, by reference."""
    return pointer.dtype(pointer, types.int64), _advance


@intrinsic
def peek(typer: Any, pointer: Any) -> Any:
    """Read a 32-bit flag that another thread may set; the compiler cannot hoist this read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 4)

    return types.int32(pointer), emit


def _atomic(operation: str) -> Any:
    """Return a kernel function that changes a 32-bit counter and returns its former value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, *args, "seq_cst")

    def change(typer: Any, pointer: Any, value: Any) -> Any:
        return types.int32(pointer, types.int32), emit

    return intrinsic(change)


fetch_add, exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def as_element(typer: Any, pointer: Any, value: Any) -> Any:
    """Convert a scalar to the type that a pointer holds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, pointer.dtype)

    return pointer.dtype(pointer, value), emit


@intrinsic
def keep_nearer_zero(typer: Any, pointer: Any, value: Any) -> Any:
    """Keep the larger of two negative float32, atomically. As integers, it is the smaller."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(32)
        place = builder.bitcast(args[0], bits.as_pointer())
        builder.atomic_rmw("min", place, builder.bitcast(args[1], bits), "monotonic")
        return context.get_dummy_value()

    return types.none(pointer, types.float32), emit


@intrinsic
def as_float32(typer: Any, pointer: Any) -> Any:
    """Return the same address as a pointer to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float32)(pointer), emit


@intrinsic
def start_of(typer: Any, array: Any) -> Any:
    """Return a pointer to an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_helper(builder, array, args[0]).data

    return types.CPointer(array.dtype)(array), emit
