"""Plans with their kernels loaded, cached, and how one runs."""

import functools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.device import Array, Device, Launcher
from .._kernels.abi import MAX_RESULTS
from .._planning.plan import Plan
from .._planning.planner import make_plan, regime
from .._planning.policy import TilePolicy
from .._planning.problem import MAX_ALIGNMENT, Limits, Recipe, Stored, simplify
from . import tuning_file

CACHED_PLANS = 1024
NO_RESULTS = (0,) * MAX_RESULTS

# The bits of a call's number: its real and its imaginary part.
Parameter = tuple[int, int]
NO_PARAMETER = (0, 0)


class Job(NamedTuple):
    """Arrays of one shape, and what to do with them."""

    recipe: Recipe
    operands: tuple[Array, Array, Array]  # x, and y and mask or None
    axes: tuple[int, ...]
    policy: TilePolicy | None
    parameter: Parameter


class Program(NamedTuple):
    recipe: Recipe
    launchers: list[Launcher]
    plane: int
    scratch_bytes: int


class Results(NamedTuple):
    arrays: list[Array]
    arguments: Sequence[int]


class States(NamedTuple):
    """Where in a buffer of states a run of them starts. Each field has a plane of its own."""

    memory: object
    address: int
    plane: int
    slot: int = 0


@functools.lru_cache(maxsize=CACHED_PLANS)
def _plan(
    limits: Limits,
    recipe: Recipe,
    shape: tuple[int, ...],
    stored: tuple[tuple | None, ...],
    axes: tuple[int, ...],
    policy: TilePolicy | None,
    whole_shape: tuple[int, ...],
    first_state: int | None,
) -> Plan:
    operands = tuple(Stored(*entry) if entry else None for entry in stored)
    problem = simplify(recipe, shape, operands, axes, whole_shape)
    if first_state:
        problem = problem._replace(
            start=problem.start._replace(out=problem.start.out + first_state)
        )
    planned = functools.partial(make_plan, problem, limits, writes_states=first_state is not None)
    if policy is None and (
        tuned := tuning_file.winners(limits).get((recipe.reducer, regime(problem)))
    ):
        try:
            return planned(tuned)
        except ValueError as misfit:
            warnings.warn(f"ignoring a tuned policy: {misfit}", RuntimeWarning, stacklevel=2)
    return planned(policy)


@functools.lru_cache(maxsize=CACHED_PLANS)
def _program(device: Device, recipe: Recipe, *request: object) -> Program:
    plan = _plan(device.limits, recipe, *request)
    launchers = [device.launcher(launch) for launch in plan.launches]
    return Program(recipe, launchers, plan._plane, plan.scratch_bytes)


def _survey(device: Device, job: Job) -> tuple[list[int], tuple]:
    """The operands' addresses, and the part of a plan's key that describes them."""
    addresses = [0, 0, 0]
    stored: list[tuple | None] = [None, None, None]
    for place, operand in enumerate(job.operands):
        if operand is not None:
            addresses[place], strides = device.locate(operand)
            stored[place] = operand.dtype, strides, addresses[place] % MAX_ALIGNMENT
    return addresses, (job.recipe, job.operands[0].shape, tuple(stored), job.axes, job.policy)


def plan_of(device: Device, job: Job) -> Plan:
    return _plan(device.limits, *_survey(device, job)[1], job.operands[0].shape, None)


def allocate_results(
    device: Device, recipe: Recipe, shape: tuple[int, ...], like: Array = None
) -> Results:
    arrays, addresses, names = [], [0, *NO_RESULTS], recipe.spec.results
    for name, dtype in recipe.results:
        array, addresses[1 + names.index(name)] = device.empty(shape, dtype, like)
        arrays.append(array)
    return Results(arrays, addresses)


def state_arguments(states: States) -> Sequence[int]:
    return (states.plane, states.address, *NO_RESULTS[1:])


def prepare(device: Device, job: Job) -> Program:
    return _program(device, *_survey(device, job)[1], job.operands[0].shape, None)


def run(
    device: Device,
    job: Job,
    destination: tuple[int, ...] | States,
    whole_shape: tuple[int, ...] | None = None,
    first_index: int = 0,
) -> list[Array]:
    """Enqueue a job. It writes states, or new results of the shape `destination`.

    For a piece of a larger array, the last two arguments say where its indices lie.
    """
    addresses, request = _survey(device, job)
    first_state = destination.slot if isinstance(destination, States) else None
    program = _program(device, *request, whole_shape or job.operands[0].shape, first_state)
    return enqueue(
        device, program, job.operands, (*addresses, first_index, *job.parameter), destination
    )


def enqueue(
    device: Device,
    program: Program,
    operands: tuple,
    inputs: tuple[int, ...],
    destination: tuple[int, ...] | States | Results,
    held: object = None,
) -> list[Array]:
    """`inputs` are the kernel's arguments from `x` to the parameter.

    `held` is whatever else the kernels read; it is taken to be large.
    """
    recipe, launchers, plane, scratch_bytes = program
    results: list[Array] = []
    scratch, events = None, device.pending()
    try:
        if len(launchers) == 2:
            # The device starts on this while the results are allocated.
            scratch, address = device.scratch(scratch_bytes)
            events = launchers[0]((*inputs, plane, address, *NO_RESULTS[1:]), events)
            inputs = (address, plane, 0, 0, *inputs[-2:])
        if isinstance(destination, States):
            outputs = state_arguments(destination)
        elif isinstance(destination, Results):
            results, outputs = destination
        else:
            results, outputs = allocate_results(device, recipe, destination, operands[0])
        if launchers:
            events = launchers[-1]((*inputs, *outputs), events)
        device.retire(events, (*operands, *results), (program, scratch, destination), held)
    except BaseException:
        device.drain()
        raise
    return results


def parameter_of(number: object, dtype: np.dtype) -> Parameter:
    """`number` as `dtype`, each part's bits in the low bytes of a word."""
    value = np.array([number]).astype(dtype)
    parts = value.view(f"i{value.real.itemsize}").tolist()
    return parts[0], parts[1] if dtype.kind == "c" else 0
