"""Interprets the shipped PTX, one lane at a time, on the emulated card.

The emulator otherwise runs the kernels' Python, which says nothing of what the compiler made of
it. Each basic block becomes a Python function on a lane's registers. Integers are held unsigned.
"""

import ctypes
import re
import struct
from functools import cache

import numpy as np

from .memory import KernelFault, Pointer

FLOATS = {"f32": np.float32, "f64": np.float64}
CODES = {"f32": "f", "f64": "d", "16": "H", "32": "I", "64": "Q"}
LOCAL_BYTES = 4096  # addresses below this are a lane's own stack
BINARY = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
TESTS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def signed(value, bits):
    return value - (1 << bits) if value >> (bits - 1) else value


def reinterpret(value, source, target):
    found = struct.unpack(CODES[target], struct.pack(CODES[source], value))[0]
    return FLOATS.get(target, int)(found)


def divide(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def register_kind(name):
    """Return "f32" or "f64" for a float register, and else None."""
    return {"%fd": "f64", "%f": "f32"}.get(name.rstrip("0123456789"))


def read(operand, kind):
    """Return a Python expression for an operand, as a value of a PTX type."""
    if operand[:2] in ("0f", "0d"):
        size = "32" if operand[1] == "f" else "64"
        return f"reinterpret(0x{operand[2:]}, '{size}', 'f{size}')"
    value = f"({operand})" if re.fullmatch(r"-?\d+", operand) else f"R[{operand!r}]"
    if kind in FLOATS or kind == "pred":
        return value
    if source := register_kind(operand):
        return f"reinterpret({value}, {source!r}, {kind[1:]!r})"
    value = f"({value} & {(1 << int(kind[1:])) - 1})"
    return f"signed({value}, {kind[1:]})" if kind[0] == "s" else value


def write(name, kind, value):
    if kind == "pred":
        return f"R[{name!r}] = bool({value})"
    if kind in FLOATS:
        return f"R[{name!r}] = FLOATS[{kind!r}]({value})"
    if target := register_kind(name):
        return f"R[{name!r}] = reinterpret({value}, {kind[1:]!r}, {target!r})"
    return f"R[{name!r}] = int({value}) & {(1 << (64 if name.startswith('%rd') else 32)) - 1}"


def address(operand):
    base, _, offset = operand.strip("[]").partition("+")
    return f"R[{base!r}] + {offset or 0}"


def arithmetic(name, parts, kind, a, b=None, c=None, d=None):
    if name == "mul" and parts[0] == "hi":
        return f"{a} * {b} >> {kind[1:]}"
    if name in BINARY:
        return f"{a} {BINARY[name]} {b}"
    if name == "setp":
        test, unordered = parts[0], f"({a} != {a} or {b} != {b})"
        if test == "nan":
            return unordered
        compared = f"{a} {TESTS[test[:2]]} {b}"
        return f"{unordered} or {compared}" if test[2:] else f"not {unordered} and {compared}"
    is_float = kind in FLOATS
    return {
        "mov": a,
        "cvta": a,
        "neg": f"-{a}",
        "abs": f"abs({a})",
        "not": f"not {a}" if kind == "pred" else f"~{a}",
        "fma": f"np.longdouble({a}) * {b} + {c}",
        "rcp": f"1 / {a}",
        "div": f"{a} / {b}" if is_float else f"divide({a}, {b})",
        "rem": f"{a} - {b} * divide({a}, {b})",
        "max": f"{'np.fmax' if is_float else 'max'}({a}, {b})",
        "min": f"{'np.fmin' if is_float else 'min'}({a}, {b})",
        "shl": f"{a} << min({b}, 64)",
        "shr": f"{a} >> {b}",
        "popc": f"{a}.bit_count()",
        "bfi": f"{b} & ~((1 << {d}) - 1 << {c}) | ({a} & (1 << {d}) - 1) << {c}",
    }[name]


def translate(opcode, operands):
    """Return one instruction as a line of Python."""
    (name, *parts), out, rest = opcode.split("."), operands[0] if operands else "", operands[1:]
    kind = parts[-1] if parts else ""
    if name in ("bra", "ret"):
        return f"return {out or None!r}"
    if name == "brx":
        return f"return R[{rest[0]!r}][R[{out!r}]]"
    if name == "call":
        return f"R['retval0'] = lane.call({rest[0]!r}, [R[p] for p in {rest[1:]!r}])"
    if opcode == "bar.red.or.pred":
        return write(out, kind, f"lane.card.syncthreads_or(R[{rest[1]!r}])")
    if name == "bar":
        return "lane.card.syncwarp(0xFFFFFFFF)" if "warp" in parts else "lane.card.syncthreads()"
    if name in ("membar", "nanosleep"):
        return "lane.card.threadfence()" if name == "membar" else "pass"
    if name == "shfl":
        method = "shfl_xor_sync" if "bfly" in parts else "shfl_sync"
        value, other, clamp, mask = (read(operand, "b32") for operand in rest)
        shuffled = f"lane.card.{method}({mask}, {value}, {other})"
        return f"assert {clamp} == 31; " + write(out.partition("|")[0], kind, shuffled)
    if name == "vote":
        return write(out, kind, f"lane.card.ballot_sync({read(rest[1], kind)}, R[{rest[0]!r}])")
    if name in ("atom", "red"):
        place, value = operands[-2:]
        done = f"lane.atomic({parts[0]!r}, {address(place)}, {read(value, 's32')})"
        return write(out, kind, done) if name == "atom" else done
    if name == "ld" and parts[0] == "param":
        return write(out, kind, f"R[{rest[0].strip('[]').partition('+')[0]!r}]")
    if name == "st" and parts[0] == "param":
        return f"R[{out.strip('[]').partition('+')[0]!r}] = {read(rest[0], kind)}"
    code = CODES.get(kind) or CODES.get(kind[1:], "?")
    if name == "ld":
        return write(
            out,
            kind,
            f"lane.load({address(rest[0])}, {code.lower() if kind[0] == 's' else code!r})",
        )
    if name == "st":
        return f"lane.store({address(out)}, {code!r}, {read(rest[0], kind.replace('s', 'u'))})"
    if name == "cvt":
        target, value = parts[-2], read(rest[0], kind)
        if kind in FLOATS and target not in FLOATS:
            value = f"np.nan_to_num(np.clip({value}, -2.0**62, 2.0**62))"
        return write(out, target, value)
    if name == "selp":
        return write(
            out, kind, f"{read(rest[0], kind)} if R[{rest[2]!r}] else {read(rest[1], kind)}"
        )
    if name == "mov" and out[0] == "{":
        halves = zip(re.findall(r"%\w+", out), (0, 32), strict=True)
        return "; ".join(
            write(half, "b32", f"{read(rest[0], kind)} >> {by}") for half, by in halves
        )
    if name == "mov" and rest[0][0] == "{":
        low, high = (read(half, "b32") for half in re.findall(r"%\w+", rest[0]))
        return write(out, kind, f"{low} | {high} << 32")
    values = (read(o, "u32" if name[:2] == "sh" and i else kind) for i, o in enumerate(rest))
    return write(out, "pred" if name == "setp" else kind, arithmetic(name, parts, kind, *values))


class Function:
    def __init__(self, parameters, body):
        self.parameters = re.findall(r"\.param \.\w+ (\w+)", parameters)
        self.tables = {
            name: re.findall(r"\$\w+", targets)
            for name, targets in re.findall(r"(\$\w+): \.branchtargets([^;]*);", body)
        }
        depot = re.search(r"(__local_depot\d+)\[(\d+)\]", body)
        self.depot, self.stack_bytes = (depot[1], int(depot[2])) if depot else ("", 0)
        pieces = re.split(r"(\$\w+):", re.sub(r"\$\w+: \.branchtargets[^;]*;", "", body))
        labels = ["start", *pieces[1::2]]
        self._texts = dict(
            zip(labels, zip(pieces[::2], [*labels[1:], None], strict=True), strict=True)
        )
        self.block = cache(self._compile)

    def _compile(self, label):
        (text, following), lines = self._texts[label], []
        for statement in (s.strip().lstrip("{} \t\n") for s in text.split(";")):
            if statement and statement[0] != ".":
                negated, guard, opcode, rest = re.match(
                    r"(?:@(!?)(\S+)\s+)?(\S+)(.*)", statement, re.S
                ).groups()
                line = translate(opcode, re.findall(r"\{[^}]*\}|[^,\s()]+", rest))
                lines.append(f"if {'not ' * bool(negated)}R[{guard!r}]: {line}" if guard else line)
        scope = {}
        exec("\n ".join(["def block(R, lane):", *lines, f"return {following!r}"]), globals(), scope)
        return scope["block"]


class Registers(dict):
    def __missing__(self, name):
        """The compiler may copy a register that nothing has set, so long as it never matters."""
        if not name.startswith("%"):
            raise KeyError(name)
        return np.nan if register_kind(name) else 0xDEADBEEF


@cache
def parse(ptx):
    pattern = r"\.(?:func +\([^)]*\)|entry) (\w+)\(([^)]*)\)[^{;]*\{(.*?)\n\}"
    # Braces in a function give their own predicates names that the function also uses.
    ptx = re.sub(r"\{\s*\.reg \.pred\s+%p1;[^}]*\}", lambda m: m[0].replace("%p", "%inner"), ptx)
    found = re.findall(pattern, re.sub(r"//.*", "", ptx), re.S)
    shared = re.findall(r"\.shared [^;]* (\w+)\[256\];", ptx)
    dynamic = re.findall(r"\.extern \.shared [^;]* (\w+)\[\];", ptx)
    return {name: Function(*rest) for name, *rest in found}, shared, dynamic


class Lane:
    def __init__(self, card, ptx):
        self.card, self.memory, (self.functions, shared, dynamic) = card, card.memory, parse(ptx)
        self.stack, self.top = bytearray(LOCAL_BYTES), 8
        first = self.memory.block.shared.ctypes.data
        self.names = {name: first + 256 * place for place, name in enumerate(shared)}
        self.names |= dict.fromkeys(dynamic, self.memory.block.dynamic.ctypes.data)
        self.names |= {"%tid.x": card.threadIdx.x, "%ctaid.x": card.blockIdx.x}
        self.names |= {"%tid.y": card.threadIdx.y, "%ntid.y": card.blockDim.y}

    def call(self, name, arguments):
        function, label = self.functions[name], "start"
        R = Registers(
            zip(function.parameters, arguments, strict=True), **self.names, **function.tables
        )
        R[function.depot], self.top = self.top, self.top + function.stack_bytes
        while label:
            label = function.block(label)(R, self)
        self.top -= function.stack_bytes
        return R.get("func_retval0")

    def _place(self, at, code, writing):
        size = struct.calcsize(code)
        if at % size or at == 0:
            raise KernelFault("misaligned or null access")
        if at < LOCAL_BYTES:
            return self.stack, at
        self.memory.touch(at, self.memory.span(at), writing)
        return (ctypes.c_char * size).from_address(at), 0

    def load(self, at, code):
        return struct.unpack_from(code, *self._place(at, code, False))[0]

    def store(self, at, code, value):
        struct.pack_into(code, *self._place(at, code, True), value)

    def atomic(self, operation, at, value):
        pointer = Pointer(self.memory, at, self.memory.span(at), np.int32)
        if operation == "min":
            return self.memory.exchange(pointer, min(self.memory.exchange(pointer, 0), value))
        return (self.memory.exchange if operation == "exch" else self.memory.fetch_add)(
            pointer, value
        )
