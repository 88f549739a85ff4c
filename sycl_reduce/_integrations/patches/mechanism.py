"""The one way in which a library's calls are offered to us, and left to the library.

A seam's `take` function either gives the call's result or raises `LeftError`. Any other exception
is a fault of ours. The original then runs, unless `is_strict` is set.
"""

import inspect
import operator
import re
import sys
import time
from _thread import RLock, get_ident
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any, NamedTuple

from ... import _imports
from ..._errors import DeviceError
from . import report
from .prologue import Answer, Hook, UnpatchableError, parameters_of, with_prologue
from .report import FAILED, LEFT, TAKEN, observers

PACKAGE = __name__.partition(".")[0]
NEVER = 1 << 62  # as a threshold
LARGEST_FLOOR = 1 << 16  # Beyond it, the time of `size_of` does not show.
SMALL, NOT_PLAIN = "the array is below the threshold", "the input is no plain array"

is_strict = False
_in_trial = ContextVar("in_trial", default=False)
_hidden_modules: list[str] = []


class LeftError(Exception):
    """It says why a call goes to the original."""


class SeamFault(BaseException):
    """A fault of ours in strict mode. It is no `Exception`, since libraries swallow those."""


class Settings(NamedTuple):
    min_size: int | None = None
    device: Any = None


def _is_ours(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(f"{PACKAGE}.")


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
        if size < (threshold if self.min_size is None else self.min_size):
            raise LeftError(SMALL)

    def ask(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call the library's own code. If that raises, the call is left, to raise again."""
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
    size_of: Callable[[tuple], int] = lambda _: NEVER  # a quick count of the values, or -1
    threshold: int = 0  # No smaller call is worth taking.
    plain_type: type | None = None  # If the first argument is of it, its `size` is that count.
    is_private: bool = False  # It is, or reads, a private name, so it needs a tested version.
    compiles: bool = False  # The original compiles for seconds, so we stand in for it in trials.


class Patch(NamedTuple):
    """What each file of `libraries` exports."""

    library: str
    tested_versions: tuple[str, str]  # the lowest and the newest minor version
    seams: Sequence[Seam]


def _fail(name: str, error: Exception) -> str:
    reason = f"{type(error).__name__}: {error}"
    if is_strict:
        report.tell(name, FAILED, reason, 0)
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


class _Hook(Hook):
    """A seam in its function. It is made once, and the function's code switches it on and off."""

    def __init__(self, seam: Seam, module: ModuleType, name: str) -> None:
        try:
            function = inspect.unwrap(operator.attrgetter(seam.path.partition(":")[2])(module))
        except AttributeError as error:
            raise UnpatchableError("this version has no such function") from error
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
            size = self.seam.size_of(values)
            if size < self.threshold and not (observers or self.seam.compiles):
                return None
            return self._answer(values, size)
        except Exception as error:
            report.tell(self.name, FAILED, _fail(self.name, error), 0)
            return None

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        every = inspect.signature(self.function).parameters
        return {name: every[name] for name in parameters_of(self.plain)}

    @cached_property
    def _keywords(self) -> tuple[list[str], bool]:
        return _keywords_of(self.seam.take)

    def _arguments(self, values: tuple) -> dict[str, Any]:
        wanted, takes_others = self._keywords
        arguments: dict[str, Any] = {}
        for (name, parameter), value in zip(self._parameters.items(), values, strict=True):
            if parameter.kind == parameter.VAR_KEYWORD:
                arguments |= value
            elif name in wanted or not (
                value is parameter.default
                or (parameter.kind == parameter.VAR_POSITIONAL and not value)
            ):
                arguments[name] = value
        if not takes_others and (unknown := [name for name in arguments if name not in wanted]):
            raise LeftError(f"it has the argument {unknown[0]}")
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
        is_small, start = size < self.threshold, time.perf_counter()
        if (is_small and not observers) or _is_called_by_us():
            return None
        if is_small:
            return self._to_original(values, LEFT, NOT_PLAIN if size < 0 else SMALL, start)
        try:
            result = self._take(Offer(self.function, *settings), values)
        except LeftError as refusal:
            report.log(self.name, f"left to {self.name.partition('.')[0]}: {refusal}")
            return self._to_original(values, LEFT, str(refusal), start)
        except Exception as error:
            reason = _fail(self.name, error)
            report.log(self.name, f"failed: {reason}")
            return self._to_original(values, FAILED, reason, start)
        if result is None:
            return None
        report.log(self.name, "ran in sycl_reduce")
        report.tell(self.name, TAKEN, "", time.perf_counter() - start)
        if not isinstance(result, Rerun):
            return Answer(lambda _: result)
        changed = dict(zip(self._parameters, values, strict=True)) | result.changes
        return Answer(lambda _: result.result, tuple(changed[name] for name in self._parameters))

    def _to_original(self, values: tuple, outcome: str, reason: str, start: float) -> Answer | None:
        """The call is counted now, as it may raise. Its time follows when it ends."""
        if not observers:
            return None
        report.tell(self.name, outcome, reason, 0)

        def timed(result: Any) -> Any:
            report.tell(self.name, outcome, reason, time.perf_counter() - start, calls=0)
            return result

        return Answer(timed, values)


def _minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


class Library:
    """The state of one library's patch. Uses of it nest, and the latest one's settings hold."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.settings: Settings | None = None
        self._uses: list[Settings] = []
        self._hooks: list[_Hook] = []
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
        for hook in self._hooks:
            hook.switch(self.settings)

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
        lowest, newest = map(_minor, patch.tested_versions)
        is_tested = lowest <= _minor(version) <= newest
        for seam in patch.seams:
            module, _, path = seam.path.partition(":")
            name = f"{self.name}.{path}"
            if _minor(version) < lowest or (seam.is_private and not is_tested):
                tested = " to ".join(patch.tested_versions)
                report.unpatched[name] = f"{self.name} {version} is not among the tested, {tested}"
            else:
                # A library may import some of its modules late, and they may be slow to import.
                add = partial(self._add, seam, name)
                _imports.when_imported(module, partial(self._guarded, name, add))

    def _add(self, seam: Seam, name: str, module: ModuleType) -> None:
        hook = _Hook(seam, module, name)
        with self._lock:
            self._hooks.append(hook)
            hook.switch(self.settings)
