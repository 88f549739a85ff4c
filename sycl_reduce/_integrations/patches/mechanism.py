"""The one way in which a library's calls are offered to us, and left to the library.

A seam's `take` function either gives the call's result or raises `LeftError`. Any other exception
is a fault of ours. The original then runs, unless `is_strict` is set.
"""

import inspect
import operator
import re
import sys
from _thread import RLock, get_ident
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any, NamedTuple

from ... import _imports
from ..._errors import DeviceError
from . import report
from .prologue import Answer, Gate, UnpatchableError, parameters_of, with_prologue
from .report import FAILED, LEFT, TAKEN, observers

PACKAGE = __name__.partition(".")[0]
NEVER = 1 << 62  # as a threshold
LARGEST_FLOOR = 1 << 16  # Beyond it, the time of `size_of` does not show.

is_strict = False
_in_trial = ContextVar("in_trial", default=False)
_hidden_modules: list[str] = []


class LeftError(Exception):
    """It says why a call goes to the original."""


def too_small(threshold: int) -> LeftError:
    if threshold == NEVER:
        return LeftError("the original is about as fast, at any size")
    return LeftError(f"it is below the threshold of {threshold:,} values")


def unusual_input(data: Any) -> LeftError:
    return LeftError(f"the input's type is {type(data).__name__}")


def check_arguments(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise LeftError(f"it has the argument {unknown[0]}")


class SeamFault(BaseException):
    """A fault of ours in strict mode. It is no `Exception`, since libraries swallow those."""


class Settings(NamedTuple):
    min_size: int | None = None
    device: Any = None


def _is_ours(frame: Any) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(f"{PACKAGE}.") and module != f"{__package__}.notebook"


def _passes_through_us(traceback: TracebackType | None) -> bool:
    while traceback and not _is_ours(traceback.tb_frame):
        traceback = traceback.tb_next
    return traceback is not None


class Offer(NamedTuple):
    """What a seam is told about a call, besides its arguments."""

    original: Callable[..., Any]
    min_size: int | None
    device: Any

    def require_size(self, size: int, threshold: int) -> None:
        if size < (least := threshold if self.min_size is None else self.min_size):
            raise too_small(least)

    def require_gain(self, is_faster: bool, otherwise: str) -> None:
        if self.min_size is None and not is_faster:
            raise LeftError(otherwise)

    def ask(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """OfferedCall the library's own code. If that raises, the call is left, to raise again."""
        token = _in_trial.set(True)
        try:
            return function(*arguments, **options)
        except Exception as error:
            if error.__traceback__ and _passes_through_us(error.__traceback__.tb_next):
                raise
            raise LeftError(f"the original raises {type(error).__name__}") from error
        finally:
            _in_trial.reset(token)


class Rerun(NamedTuple):
    """A `take` returns this to have the original's body run after all, on other arguments.

    The body runs in the caller's own frame, so its warnings name the line that they always did.
    """

    changes: dict[str, Any]
    result: Any = None  # It replaces the body's.


class Seam(NamedTuple):
    """A function of another library that we may stand in for.

    `take` gets an offer, and by name the arguments that it has parameters for. Any other argument
    that is not its default goes to its `**options`, or else the call is left. If it returns None,
    the call goes on unreported, to a deeper seam.
    """

    path: str  # as "module:Class.method"
    take: Callable[..., Any]
    size_of: Callable[[Any], int] = lambda _: NEVER  # a quick count, or -1 for what we never take
    threshold: int = 0  # No smaller call is worth taking.
    data_of: Callable[[tuple], Any] = operator.itemgetter(0)  # of the parameters' values
    plain_type: type | None = None  # If the first argument is of it, its `size` is that count.
    is_private: bool = False  # It is, or reads, a private name, so it needs a tested version.
    compiles: bool = False  # The original compiles for seconds, so we stand in for it in trials.
    is_wrapper: bool = False  # A decorator does much of the work, so the prologue goes into that.


class Patch(NamedTuple):
    """What each file of `libraries` exports."""

    library: str
    tested_versions: tuple[str, str]  # the lowest and the newest minor version
    seams: Sequence[Seam]


def _fail(name: str, error: Exception) -> str:
    reason = f"{type(error).__name__}: {error}"
    if is_strict:
        report.OfferedCall(name).tell(FAILED, reason)
        raise SeamFault(f"sycl_reduce failed in {name}") from error
    return reason


def _is_called_by_us() -> bool:
    """Our own code must get the original, also where it calls it through another library."""
    frame: Any = sys._getframe(1)
    while frame.f_globals is globals():
        frame = frame.f_back
    while frame and not _is_ours(frame):
        frame = frame.f_back
    return frame is not None


def _keywords_of(take: Callable[..., Any]) -> tuple[list[str], bool]:
    """The names that it takes after the offer, and whether it takes any others."""
    _, *parameters = inspect.signature(take).parameters.values()
    names = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
    return names, len(names) < len(parameters)


class _SeamGate(Gate):
    """A seam in its function. It is made once, and the function's code switches it on and off."""

    def __init__(self, seam: Seam, module: ModuleType, name: str) -> None:
        try:
            function = operator.attrgetter(seam.path.partition(":")[2])(module)
        except AttributeError as error:
            raise UnpatchableError("this version has no such function") from error
        function = function if seam.is_wrapper else inspect.unwrap(function)
        if not isinstance(function, FunctionType):
            raise UnpatchableError("it is not written in Python")
        super().__init__(observers, seam.plain_type)
        self.seam, self.name, self.function = seam, name, function
        self.settings: Settings | None = None
        self.threshold = NEVER
        self.plain: CodeType = function.__code__
        self.patched = with_prologue(function, self)

    def switch(self, settings: Settings | None) -> None:
        self.settings, min_size = settings, settings.min_size if settings else NEVER
        self.threshold = self.seam.threshold if min_size is None else min_size
        self.floor = min(self.threshold, LARGEST_FLOOR)
        # If someone else has changed the code since, theirs stays.
        if self.function.__code__ in (self.plain, self.patched):
            self.function.__code__ = self.patched if settings else self.plain

    def called(self, *values: Any) -> Answer | None:
        try:
            size = self.seam.size_of(self.seam.data_of(values))
            if size < self.threshold and not (observers or self.seam.compiles):
                return None
            return self._answer(values, size)
        except Exception as error:
            report.OfferedCall(self.name).tell(FAILED, _fail(self.name, error))
            return None

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        """Those of the code itself. A wrapper's differ from those that it shows."""
        bare = FunctionType(self.plain, {}, None, None, self.function.__closure__)
        bare.__defaults__ = self.function.__defaults__
        bare.__kwdefaults__ = self.function.__kwdefaults__
        every = inspect.signature(bare).parameters
        return {name: every[name] for name in parameters_of(self.plain)}

    @cached_property
    def _shown(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _keywords(self) -> tuple[list[str], bool]:
        return _keywords_of(self.seam.take)

    def _unwrapped(self, values: tuple) -> Iterable[tuple[inspect.Parameter, Any]]:
        """What a wrapper was given, as the parameters that it shows."""
        given: list[Any] = []
        named: dict[str, Any] = {}
        for parameter, value in zip(self._parameters.values(), values, strict=True):
            if parameter.kind == parameter.VAR_KEYWORD:
                named |= value
            elif parameter.kind == parameter.VAR_POSITIONAL:
                given += value
            elif parameter.kind != parameter.KEYWORD_ONLY:
                given.append(value)
            elif value is not parameter.default:
                named[parameter.name] = value
        try:
            bound = self._shown.bind(*given, **named)
        except TypeError as error:
            raise LeftError(str(error)) from error
        bound.apply_defaults()
        return zip(self._shown.parameters.values(), bound.arguments.values(), strict=True)

    def _arguments(self, values: tuple) -> dict[str, Any]:
        wanted, takes_others = self._keywords
        arguments: dict[str, Any] = {}
        pairs = zip(self._parameters.values(), values, strict=True)
        for parameter, value in self._unwrapped(values) if self.seam.is_wrapper else pairs:
            if parameter.kind == parameter.VAR_KEYWORD:
                arguments |= value
            elif parameter.name in wanted or not (
                value is parameter.default
                or (parameter.kind == parameter.VAR_POSITIONAL and not value)
            ):
                arguments[parameter.name] = value
        if not takes_others:
            check_arguments(arguments, wanted)
        return arguments

    def _take(self, offer: Offer, values: tuple) -> Any:
        if _hidden_modules:
            raise LeftError(_hidden_modules[0])
        is_outermost = get_ident() not in _imports.guarded_threads
        _imports.guarded_threads.add(get_ident())
        try:
            return self.seam.take(offer, **self._arguments(values))
        except _imports.HiddenModuleError as error:
            _hidden_modules.append(str(error))
            raise LeftError(str(error)) from error
        except (DeviceError, MemoryError) as error:
            raise LeftError(str(error) or "there is too little memory") from error
        finally:
            if is_outermost:
                _imports.guarded_threads.discard(get_ident())

    def _answer(self, values: tuple, size: int) -> Answer | None:
        if (settings := self.settings) is None:
            return None
        if self.seam.compiles and _in_trial.get():
            with suppress(LeftError):
                result = self._take(Offer(self.function, 0, settings.device), values)
                return Answer(lambda _: result)
        is_small = size < self.threshold
        if (is_small and not observers) or _is_called_by_us():
            return None
        call = report.OfferedCall(self.name, size if size < NEVER else -1, is_logged=not is_small)
        if is_small:
            data = self.seam.data_of(values)
            why = unusual_input(data) if size < 0 else too_small(self.threshold)
            return self._to_original(call, values, LEFT, str(why))
        try:
            result = self._take(Offer(self.function, *settings), values)
        except LeftError as refusal:
            return self._to_original(call, values, LEFT, str(refusal))
        except Exception as error:
            return self._to_original(call, values, FAILED, _fail(self.name, error))
        if result is None:
            return None
        call.tell(TAKEN)
        if not isinstance(result, Rerun):
            return Answer(lambda _: result)
        changed = dict(zip(self._parameters, values, strict=True)) | result.changes
        return Answer(lambda _: result.result, tuple(changed[name] for name in self._parameters))

    def _to_original(
        self, call: report.OfferedCall, values: tuple, outcome: str, reason: str
    ) -> Answer | None:
        # The frames above this are `_answer`, `called`, and the patched function's.
        finish = call.leave(outcome, reason, sys._getframe(3))
        return finish and Answer(finish, values)


def minor_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


class Library:
    """The state of one library's patch. Uses of it nest, and the latest one's settings hold."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.settings: Settings | None = None
        self._uses: list[Settings] = []
        self._gates: list[_SeamGate] = []
        self._lock, self._is_awaited = RLock(), False

    def begin(self, use: Settings) -> None:
        with self._lock:
            self._uses.append(use)
            self._settle()
            is_first, self._is_awaited = not self._is_awaited, True
        if is_first:
            _imports.watch_imports()
            _imports.when_imported(self.name, partial(self._guarded, self.name, self._install))

    def end(self, use: Settings | None = None) -> None:
        """One use of it, or else all."""
        with self._lock:
            self._uses = [other for other in self._uses if use is not None and other is not use]
            self._settle()

    def _settle(self) -> None:
        self.settings = self._uses[-1] if self._uses else None
        for gate in self._gates:
            gate.switch(self.settings)

    def _guarded(self, name: str, step: Callable[[ModuleType], None], module: ModuleType) -> None:
        """It runs inside the program's import statement, which must not fail for our sake."""
        try:
            step(module)
        except UnpatchableError as error:
            report.unpatched[name] = str(error)
        except Exception as error:
            report.unpatched[name] = _fail(name, error)

    def _install(self, package: ModuleType) -> None:
        if not (version := str(getattr(package, "__version__", ""))):
            raise UnpatchableError("the module of that name is not the library")
        patch: Patch = import_module(f".libraries.{self.name}", __package__).PATCH
        lowest, newest = map(minor_version, patch.tested_versions)
        is_tested = lowest <= minor_version(version) <= newest
        for seam in patch.seams:
            module, _, path = seam.path.partition(":")
            name = f"{self.name}.{path}"
            if minor_version(version) < lowest or (seam.is_private and not is_tested):
                tested = " to ".join(patch.tested_versions)
                report.unpatched[name] = f"{self.name} {version} is not among the tested, {tested}"
            else:
                # A library may import some of its modules late, and they may be slow to import.
                add = partial(self._add, seam, name)
                _imports.when_imported(module, partial(self._guarded, name, add))

    def _add(self, seam: Seam, name: str, module: ModuleType) -> None:
        gate = _SeamGate(seam, module, name)
        with self._lock:
            self._gates.append(gate)
            gate.switch(self.settings)
