"""Compiles the kernels' inner functions for the CPU, as parts of the entry point that calls them.

With ``njit``, each function would be optimised and turned into machine code again inside each of
its callers, and once more for each literal argument. That takes three times as long.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    _finalized: bool

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _register(function: Callable[..., Any], always_inline: bool) -> Any:
    @cache
    def compiled(args: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", always_inline
        part = _Part(target.codegen(), function.__name__)
        typing = cpu_target.typing_context
        return compiler.compile_extra(typing, target, function, args, None, flags, {}, part)

    @type_callable(function)
    def infer(_: Any) -> Any:
        @wraps(function)
        def signature_for(*args: Any) -> Any:
            return compiled(tuple(map(types.unliteral, args))).signature

        return signature_for

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    return function


def routine(function: Callable[..., Any]) -> Any:
    """Let kernels call a function, with positional arguments."""
    return _register(function, False)


def inline(function: Callable[..., Any]) -> Any:
    """The same, for a function that is too small to be worth a call."""
    return _register(function, True)
