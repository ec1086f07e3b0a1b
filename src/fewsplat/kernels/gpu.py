"""Triton kernels that call the same formulas as the CPU's.

Triton takes neither annotations nor plain globals, and calls only functions that it compiled. So a kernel, and each
function of this package that it reaches, is handed over as a copy: annotations removed, constants written out, and
the operations of `lanes` replaced by Triton's.

A shared formula keeps to operators, methods, tuples and those operations. It selects with `where`, as
`mask * x` keeps a NaN here.
"""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
import triton.language as tl

from fewsplat.geometry.arrays import Array
from fewsplat.kernels import lanes
from fewsplat.kernels.device import interpreted, torch_device

INTERPRETED = interpreted()
"""Triton settles this when it is imported."""

Block: TypeAlias = Any
"""In annotations: a Triton value, which is a scalar or a block of them."""
Pointer: TypeAlias = Any
"""In annotations: a tensor argument, as the kernel sees it."""
Constant: TypeAlias = Any
"""A kernel is compiled once for each value of an argument with this annotation."""


def _minimum(x: Block, y: Block) -> Block:
    return tl.where(x < y, x, y)


def _maximum(x: Block, y: Block) -> Block:
    return tl.where(x > y, x, y)


def _where(mask: Block, x: Block, y: Block) -> Block:
    return tl.where(mask, x, y)


def _floats(x: Block) -> Block:
    return tl.cast(x, tl.float32)


def _ints(x: Block) -> Block:
    return tl.cast(x, tl.int32)


_FORMS = {
    lanes.minimum: _minimum,
    lanes.maximum: _maximum,
    lanes.where: _where,
    lanes.floats: _floats,
    lanes.ints: _ints,
}


def _fixed(annotation: ast.expr | None) -> ast.expr | None:
    """The one annotation that Triton needs."""
    return ast.parse("tl.constexpr", mode="eval").body if annotation and ast.unparse(annotation) == "Constant" else None


class _Globals(ast.NodeTransformer):
    """Writes out a function's constants, and collects in `scope` what else it names."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self.scope: dict[str, Any] = {"tl": tl, "__name__": function.__module__}

    def _lookup(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id not in self._function.__code__.co_varnames:
            return self._function.__globals__.get(node.id)
        return None

    def _replace(self, node: ast.expr, name: str, value: Any) -> ast.expr:
        if isinstance(value, int | float | tuple):
            return ast.parse(repr(value), mode="eval").body
        if callable(value) and value is not self._function:
            self.scope[name] = _callee(_FORMS.get(value, value))
            return ast.Name(name, ast.Load())
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._replace(node, node.id, self._lookup(node))

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        """Triton 3.6 unpacks only one level of a tuple in a statement."""
        self.generic_visit(node)
        statements: list[Any] = [node]
        for statement in statements:
            targets = getattr(statement.targets[0], "elts", [])
            for index, target in enumerate(targets):
                if isinstance(target, ast.Tuple):
                    name = f"_part_{target.lineno}_{target.col_offset}"
                    targets[index] = ast.Name(name, ast.Store())
                    statements.append(ast.Assign([target], ast.Name(name, ast.Load()), lineno=node.lineno))
        return statements

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value
        if annotation := _fixed(node.annotation):
            return ast.AnnAssign(node.target, annotation, self.visit(node.value), simple=1)
        return ast.Assign([node.target], self.visit(node.value), lineno=node.lineno)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """`x.sqrt()` becomes `tl.sqrt(x)`, since the interpreter has such functions but not the methods."""
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and not node.args and hasattr(tl.math, node.func.attr):
            node.args, node.func.value = [node.func.value], ast.Name("tl", ast.Load())
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = self._lookup(node.value)
        if isinstance(module, ModuleType) and module is not tl:
            return self._replace(node, ast.unparse(node).replace(".", "_"), getattr(module, node.attr))
        return self.generic_visit(node)


def _copy(function: Any) -> Any:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(tree, ast.FunctionDef)
    tree.decorator_list, tree.returns, names = [], None, _Globals(function)
    tree.body = names.visit(ast.Module(tree.body, [])).body
    tree.args.defaults = list(map(names.visit, tree.args.defaults))
    for argument in tree.args.args:
        argument.annotation = _fixed(argument.annotation)
    source, file = ast.unparse(tree) + "\n", f"<{function.__module__}.{function.__name__}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # where Triton reads it
    exec(compile(source, file, "exec"), names.scope)
    return names.scope[function.__name__]


@cache
def _callee(function: Any) -> Any:
    # The interpreter runs plain Python, and would spend a millisecond on each call of a jitted function.
    copy = _copy(function)
    copy.__globals__[copy.__name__] = callee = copy if INTERPRETED else triton.jit(copy)  # it may call itself
    return callee


class GpuKernel:
    """Calling it with `(programs, *arguments)` launches that many programs, or a grid of them, and does not wait."""

    def __init__(self, function: Callable[..., None], options: dict[str, Any]) -> None:
        self._function, self.options = function, options

    @cached_property
    def jitted(self) -> Any:
        counts = [name for name, kind in self._function.__annotations__.items() if kind is int]
        return triton.jit(_copy(self._function), do_not_specialize=counts)

    def __call__(self, programs: int | tuple[int, ...], *arguments: Any) -> None:
        grid = programs if isinstance(programs, tuple) else (programs,)
        if all(grid):
            with np.errstate(all="ignore") if INTERPRETED else nullcontext():  # the interpreter computes in numpy
                self.jitted[grid](*arguments, **self.options)


def gpu_kernel(warps: int = 4, registers: int | None = None) -> Callable[[Callable[..., None]], GpuKernel]:
    """Compile a kernel on first use, for programs of this many warps. The functions it calls need no decorator.

    A cap on each thread's `registers` lets more programs run at once.
    """
    options = {"num_warps": warps, "maxnreg": registers, "enable_fp_fusion": True}  # off by default from Triton 3.10
    return lambda function: GpuKernel(function, options)


def scalars(memory: Pointer, count: Constant) -> Any:
    """Within a kernel: consecutive values as a tuple. Those never used are never loaded."""
    values: Any = ()
    for k in tl.static_range(count):
        values += (tl.load(memory + k),)
    return values


def set_scalars(memory: Pointer, values: Any) -> None:
    for k in tl.static_range(len(values)):
        tl.store(memory + k, values[k])


def uploaded(array: Array, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A contiguous copy on the device."""
    return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=torch_device())


def programs(count: int, block: int) -> int:
    """How many programs cover `count` items."""
    return -(-count // block)
