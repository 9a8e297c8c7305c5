"""Compile the kernels to the PTX that ships in the package. Needs no driver and no card.

This is the only file that touches numba-cuda. Run it through ``ci/ptx``.
"""

import dis
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from types import CodeType, SimpleNamespace
from unittest import mock

import numpy as np

# numba-cuda 0.30.4 needs this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from gpusvm.kernels.cuda import entry, rebuild  # noqa: E402
from gpusvm.kernels.jobs import SHIPPED, ChipJob, SolveJob  # noqa: E402
from gpusvm.kernels.sources import FOLDER, ptx_path, source_digest  # noqa: E402
from numba import cuda, types  # noqa: E402
from numba.cuda import libdevice  # noqa: E402, F401
from numba.cuda.core import imputils  # noqa: E402
from numba.cuda.cpython import rangeobj  # noqa: E402
from numba.cuda.cudadrv.nvvm import CompilationUnit  # noqa: E402
from numba.cuda.extending import core_models  # noqa: E402
from numba.cuda.models import register_model  # noqa: E402

from gpusvm.kernels import pointers  # noqa: E402

OLDEST_CARD = (7, 5)  # drivers compile this PTX for any later card
LIGHT_REGISTERS = 128  # with these, 16 warps fit on a multiprocessor
# NVVM would copy these into each of their callers, and the solver would take a driver over a minute
# to load. With more calls than these, or with unrolled loops, it spills registers.
CALLED = "_column|_fetch|settle|smo"


def annotate(module: bytes, roll: bool) -> bytes:
    """Add to a module's LLVM what numba-cuda has no options for."""
    text = re.sub(r"(?m)^(@\S*_cudapy_smem\S* =)(?! external)", r"\1 internal", module.decode())
    # No barrier may be copied into both arms of a branch that only the leader takes.
    text = re.sub(r'(?m)^((?:define|declare) .*@"_ZN6gpusvm.*\))(.*)$', r"\1 convergent\2", text)
    if roll:
        text = re.sub(r"(?m)^(define .*\))(.*)$", r"\1 optsize\2", text)
    return re.sub(rf"(?m)^(define .*\d(?:{CALLED})B\d.*\))(.*)$", r"\1 noinline\2", text).encode()


@imputils.iternext_impl(imputils.RefType.BORROWED)
def count_up(context, builder, signature, args, result):
    """Step through a ``range`` with one variable, not Numba's three. Kernels only count upwards."""
    state = context.make_helper(builder, signature.args[0], args[0])
    value = builder.load(state.iter)
    result.set_valid(builder.icmp_signed("<", value, state.stop))
    result.yield_(value)
    builder.store(builder.add(value, state.step, flags=["nsw"]), state.iter)


def copied_calls(code: CodeType) -> Iterator[str]:
    """Yield the calls that Python has compiled twice in a function whose lanes can part.

    It copies a short ending into both arms of a branch. Lanes would then meet at different copies
    of a barrier, which is undefined on a card.
    """
    if "leader" in (*code.co_names, *code.co_freevars) or code.co_filename.endswith("cuda.py"):
        places = Counter(i.positions for i in dis.get_instructions(code) if i.opname == "CALL")
        yield from (f"{code.co_filename}:{at.lineno}" for at, n in places.items() if n > 1)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from copied_calls(inner)


def build(job: type, width: int) -> str:
    register_model(pointers.StructType)(core_models.RecordModel)
    lowerings = rangeobj.registry.functions
    for index, (_, name, kinds) in enumerate(lowerings):
        if name == "iternext" and isinstance(kinds[0], types.RangeIteratorType):
            lowerings[index] = count_up, name, kinds
    card = SimpleNamespace(compute_capability=OLDEST_CARD)  # device functions ask for a card
    add = CompilationUnit.add_module
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card),
        mock.patch.object(
            CompilationUnit, "add_module", lambda unit, m: add(unit, annotate(m, job is SolveJob))
        ),
    ):
        kernel = entry(rebuild(cuda, pointers, width), cuda, pointers, job)
        ptx, _ = cuda.compile_ptx(kernel, (types.int64,), cc=OLDEST_CARD)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    ptx = re.sub(r"(?m)^\.common .*\n", "", ptx)  # Numba's unused environment variables
    # The width is compiled in, so the driver must refuse a launch with any other.
    directives = f".reqntid {width}, 1, 1\n"
    if job is ChipJob:  # the host chooses how many warps share a block
        directives = ".maxntid 1024, 1, 1\n"
        ptx = ptx.replace("div.approx.f32", "div.approx.ftz.f32")  # no divisor there is subnormal
    elif job is not SolveJob:
        directives += f".maxnreg {LIGHT_REGISTERS}\n"
    if job is SolveJob:  # it needs every register that it can get
        directives += ".minnctapersm 1\n"
        ptx = ptx.replace(".address_size 64\n", '.address_size 64\n.pragma "nounroll";\n')
    ptx = re.sub(r"(\.entry \w+\([^)]*\)\n)", rf"\1{directives}", ptx)
    header = f"// Generated by ci/ptx from sources {source_digest():x}. Do not edit.\n"
    path = ptx_path(job, width)
    path.write_text(header + ptx.replace(mangled, job.__name__), encoding="ascii")
    return f"wrote {path.name}"


if __name__ == "__main__":
    modules = (compile(path.read_text("utf-8"), path, "exec") for path in FOLDER.glob("*.py"))
    if copied := [place for module in modules for place in copied_calls(module)]:
        sys.exit(f"Give the calls after a branch a statement of their own: {', '.join(copied)}")
    wanted = [
        (job, width) for job, width in SHIPPED if job.__name__ in sys.argv or not sys.argv[1:]
    ]
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        print(*pool.map(build, *zip(*wanted, strict=True)), sep="\n")
