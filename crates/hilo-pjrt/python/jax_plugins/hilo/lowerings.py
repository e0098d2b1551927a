"""The lowering rules that JAX has only for the platforms that it knows. They all rest on private parts of JAX."""

import dataclasses
import functools
from typing import Any

from jax._src import callback, checkify, core, debugging
from jax._src.interpreters import mlir
from jax._src.lax import linalg
from jax._src.lax.control_flow import conditionals


def register(platform: str) -> None:
    mlir._platforms_with_donation.append(platform)

    # The CPU's rules for linear algebra emit calls of LAPACK, which Hilo answers with its own kernels. Cholesky and
    # triangular solves have ops of their own.
    has_op = (linalg.cholesky_p, linalg.triangular_solve_p)
    algebra = [value for value in vars(linalg).values() if isinstance(value, core.Primitive) and value not in has_op]
    callbacks = [debugging.debug_callback_p, debugging.debug_print_p, checkify.check_p]
    rules = mlir._platform_specific_lowerings
    rules[platform].update({p: rules["cpu"][p] for p in algebra + callbacks if p in rules["cpu"]})

    route_callbacks_through_send_and_recv(platform)
    fall_back_on_cpu_branch(platform, conditionals.platform_index_p, "platforms")
    fall_back_on_cpu_branch(platform, conditionals.cond_p, "branches_platforms")


def fall_back_on_cpu_branch(platform: str, primitive: core.Primitive, parameter: str) -> None:
    """A `platform_dependent` with no branch for Hilo and no default takes the CPU's, rather than fail."""
    general = mlir._lowerings[primitive]

    def rule(ctx: Any, *args: Any, **parameters: Any) -> Any:
        branches = parameters.get(parameter)
        if branches and not any(names is None or platform in names for names in branches):
            parameters[parameter] = tuple((*names, platform) if "cpu" in names else names for names in branches)
        return general.rule(ctx, *args, **parameters)

    # A rule of Hilo's own would make JAX lower each `cond` once for each platform of an export.
    mlir._lowerings[primitive] = dataclasses.replace(general, rule=rule)


class AsIfForTpu:
    """A module's context, except that it names the one platform whose callbacks use `send` and `recv`."""

    platforms = ("tpu",)

    def __init__(self, context: mlir.ModuleContext) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def route_callbacks_through_send_and_recv(platform: str) -> None:
    original = callback.emit_python_callback

    @functools.wraps(original)
    def emit_python_callback(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (platform,):
            ctx = dataclasses.replace(ctx, module_context=AsIfForTpu(ctx.module_context))
            # Outside shard_map Hilo computes on whole arrays, so there are no shards to call back with.
            kwargs["partitioned"] = False
        return original(ctx, *args, **kwargs)

    callback.emit_python_callback = emit_python_callback
