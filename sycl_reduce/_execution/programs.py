"""Plans with their kernels loaded, cached, and how one runs."""

import functools
import itertools
import secrets
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from .._backends.device import Array, Device, Launcher
from .._kernels.abi import MAX_RESULTS
from .._planning.plan import Parameter, Plan
from .._planning.planner import make_plan, regime
from .._planning.policy import TilePolicy
from .._planning.problem import MAX_ALIGNMENT, Limits, Recipe, Stored, simplify
from . import tuning_file

CACHED_PLANS = 1024
NO_RESULTS = (0,) * MAX_RESULTS

NO_PARAMETER = (0, 0)
# Words that no scratch memory holds yet, so that a shared verdict needs no clearing.
_tickets = itertools.count(secrets.randbits(62))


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


def program_of(device: Device, recipe: Recipe, plan: Plan) -> Program:
    launchers = [device.launcher(launch) for launch in plan.launches]
    return Program(recipe, launchers, plan._plane, plan.scratch_bytes)


@functools.lru_cache(maxsize=CACHED_PLANS)
def _program(device: Device, recipe: Recipe, *request: object) -> Program:
    return program_of(device, recipe, _plan(device.limits, recipe, *request))


def survey(device: Device, arrays: Sequence[Array]) -> tuple[list[int], tuple]:
    """The arrays' addresses, and for each the fields of a `Stored`, which key its plans."""
    addresses = [0] * len(arrays)
    stored: list[tuple | None] = [None] * len(arrays)
    for place, array in enumerate(arrays):
        if array is not None:
            addresses[place], strides = device.locate(array)
            stored[place] = array.dtype, strides, addresses[place] % MAX_ALIGNMENT
    return addresses, tuple(stored)


def _survey(device: Device, job: Job) -> tuple[list[int], tuple]:
    addresses, stored = survey(device, job.operands)
    return addresses, (job.recipe, job.operands[0].shape, stored, job.axes, job.policy)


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


def submit(
    device: Device,
    program: Program,
    inputs: tuple[int, ...],
    destination: tuple[int, ...] | States | Results,
    like: Array,
    events: list,
) -> tuple[list[Array], object, list]:
    """Launch after `events`. Gives the results, the scratch to keep alive, and the last events.

    `inputs` are the kernel's arguments from `x` to the parameter.
    """
    recipe, launchers, plane, scratch_bytes = program
    results: list[Array] = []
    scratch = None
    if len(launchers) == 2:
        # The device starts on this while the results are allocated.
        scratch, address = device.scratch(scratch_bytes)
        if recipe.may_stop_early:
            inputs = (*inputs[:-2], next(_tickets), 0)
        events = launchers[0]((*inputs, plane, address, *NO_RESULTS[1:]), events)
        inputs = (address, plane, 0, 0, *inputs[-2:])
    if isinstance(destination, States):
        outputs: Sequence[int] = (destination.plane, destination.address, *NO_RESULTS[1:])
    elif isinstance(destination, Results):
        results, outputs = destination
    else:
        results, outputs = allocate_results(device, recipe, destination, like)
    if launchers:
        events = launchers[-1]((*inputs, *outputs), events)
    return results, scratch, events


def enqueue(
    device: Device,
    program: Program,
    operands: tuple,
    inputs: tuple[int, ...],
    destination: tuple[int, ...] | States | Results,
    held: object = None,
) -> list[Array]:
    """`submit`, in order with other work. `held` is whatever else it reads, taken to be large."""
    try:
        results, scratch, events = submit(
            device, program, inputs, destination, operands[0], device.pending()
        )
        device.retire(events, (*operands, *results), (program, scratch, destination), held)
    except BaseException:
        device.drain()  # The traceback holds the scratch until then.
        raise
    return results
