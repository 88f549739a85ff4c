"""The one way in which a library's functions are replaced, offered to us, and put back."""

import functools
import inspect
import logging
import operator
import pkgutil
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib import import_module
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from ..._errors import DeviceError, KernelError

logger = logging.getLogger("sycl_reduce")

NEVER = 1 << 62  # as a threshold
SMALL, NOT_PLAIN = "the array is below the threshold", "the first argument is no plain array"


class LeftError(Exception):
    """It says why a call goes to the original."""


# A bad call goes there too, since the program expects the original's own exception.
REFUSALS = LeftError, TypeError, ValueError, ArithmeticError, MemoryError, DeviceError, KernelError


class Settings(NamedTuple):
    min_size: int | None = None
    device: Any = None


class Offer(NamedTuple):
    """What a seam is told about a call, besides its arguments."""

    original: Callable[..., Any]
    min_size: int | None
    device: Any

    def require_size(self, size: int, threshold: int) -> None:
        if size < (threshold if self.min_size is None else self.min_size):
            raise LeftError(SMALL)


class Seam(NamedTuple):
    """A function of another library that we may stand in for."""

    module: str
    path: str  # of the function in the module, perhaps through a class
    take: Callable[..., Any]  # It gets an offer and the call's arguments, and may refuse them.
    size_of: Callable[[tuple], int] = lambda _: NEVER  # a quick count of the values, or -1
    threshold: int = 0  # No smaller call is worth taking.
    parameters: str | None = None  # those that the function must start with


class Event(NamedTuple):
    function: str
    reason: str | None  # It is None if we took the call.
    seconds: float


observers: list[Callable[[Event], None]] = []


def _is_called_by_us() -> bool:
    """Our own code must get the original, also where it calls it through another library."""
    frame: Any = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module == "sycl_reduce._cli.run":
            return False
        if module.startswith("sycl_reduce.") and module != __name__:
            return True
        frame = frame.f_back
    return False


class _FromOriginal:
    """An attribute that every class has, so that `__getattr__` would never be asked for it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, redirect: Any, owner: Any = None) -> Any:
        return None if redirect is None else getattr(redirect.__wrapped__, self.name)


class Redirect:
    # It equals the original, since libraries keep tables of NumPy's functions.
    __doc__ = _FromOriginal()
    __module__ = _FromOriginal()
    # Numba keys its table by a weak reference if it can make one, and the original allows none.
    __slots__ = ("__wrapped__", "_patch", "_seam", "_size_of", "_threshold")

    def __init__(self, patch: "Patch", seam: Seam, original: Callable[..., Any]) -> None:
        self.__wrapped__, self._patch, self._seam = original, patch, seam
        self._size_of, self._threshold = seam.size_of, NEVER

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        is_small = self._size_of(arguments) < self._threshold
        if is_small and not observers:
            return self.__wrapped__(*arguments, **options)
        if (settings := self._patch.settings) is None or _is_called_by_us():
            return self.__wrapped__(*arguments, **options)
        start, reason = time.perf_counter(), None
        if is_small:
            reason = NOT_PLAIN if self._size_of(arguments) < 0 else SMALL
        name = f"{self._seam.module}.{self._seam.path}"
        try:
            if not is_small:
                try:
                    result = self._seam.take(
                        Offer(self.__wrapped__, *settings), *arguments, **options
                    )
                except REFUSALS as refusal:
                    reason = str(refusal)
                    logger.info("%s: left to %s: %s", name, self._patch.library, reason)
                else:
                    logger.info("%s: ran in sycl_reduce", name)
                    return result
            return self.__wrapped__(*arguments, **options)
        finally:
            for observe in observers:
                observe(Event(name, reason, time.perf_counter() - start))

    def as_method(self) -> Callable[..., Any]:
        """Python binds and calls a plain function much faster than an object."""
        original, size_of = self.__wrapped__, self._size_of

        @functools.wraps(original)
        def method(*arguments: Any, **options: Any) -> Any:
            if size_of(arguments) < self._threshold and not observers:
                return original(*arguments, **options)
            return self(*arguments, **options)

        return method

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return (other.__wrapped__ if isinstance(other, Redirect) else other) is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple:
        """By name, so that a process without the patch gets the original."""
        return pkgutil.resolve_name, (f"{self._seam.module}:{self._seam.path}",)


def _owner(module: ModuleType, seam: Seam) -> tuple[Any, str]:
    holder, _, name = seam.path.rpartition(".")
    return operator.attrgetter(holder)(module) if holder else module, name


def _check_recognised(module: ModuleType, seam: Seam) -> None:
    owner, name = _owner(module, seam)
    function = vars(owner).get(name)
    if not callable(function):
        raise AttributeError(f"{seam.module} has no function {seam.path}")
    if seam.parameters is not None:
        expected, found = seam.parameters.split(), list(inspect.signature(function).parameters)
        if found[: len(expected)] != expected:
            raise AttributeError(f"{seam.module}.{seam.path} has the parameters {found}")


class Patch:
    """A library's seams. Uses of it nest, and the latest one's settings hold."""

    def __init__(
        self,
        library: str,
        seams: Callable[[], Sequence[Seam]],
        prepare: Callable[[ExitStack], None] = lambda _: None,
    ) -> None:
        """`prepare` runs first, and raises AttributeError for a version that we do not know."""
        self.library, self._seams, self._prepare = library, seams, prepare
        self.settings: Settings | None = None
        self._uses: list[list[Settings]] = []  # Each is in a list, to be known by its identity.
        self._redirects: list[Redirect] = []
        self._undo, self._lock = ExitStack(), threading.RLock()
        self._has_warned = False
        self._awaited: set[str] = set()

    def _replace(self, seams: Sequence[Seam]) -> None:
        """Either all of them go in, or none does."""
        modules = [import_module(seam.module) for seam in seams]
        for module, seam in zip(modules, seams, strict=True):
            _check_recognised(module, seam)
        for module, seam in zip(modules, seams, strict=True):
            owner, name = _owner(module, seam)
            self._redirects.append(redirect := Redirect(self, seam, vars(owner)[name]))
            setattr(owner, name, redirect.as_method() if isinstance(owner, type) else redirect)
            self._undo.callback(_put_back, owner, name, vars(owner)[name])
        self._settle()

    def _try(self, install: Callable[[], None]) -> None:
        try:
            install()
        except (AttributeError, ImportError) as error:
            if not self._has_warned:
                self._has_warned = True
                message = f"sycl_reduce does not recognise this {self.library}, and leaves it alone"
                warnings.warn(f"{message}: {error}", RuntimeWarning, stacklevel=4)

    def _install(self) -> None:
        seams = self._seams()
        self._prepare(self._undo)
        self._replace([s for s in seams if s.module.partition(".")[0] == self.library])
        # A seam in a library that this one may use waits until that is imported.
        for name in {s.module for s in seams if s.module.partition(".")[0] != self.library}:
            if name not in self._awaited:
                self._awaited.add(name)
                when_imported(name, self._on_import)

    def _on_import(self, module: ModuleType) -> None:
        with self._lock:
            self._awaited.discard(module.__name__)
            if self._uses:
                self._try(
                    lambda: self._replace([s for s in self._seams() if s.module == module.__name__])
                )

    def _settle(self) -> None:
        self.settings = self._uses[-1][0] if self._uses else None
        for redirect in self._redirects:
            min_size = self.settings.min_size if self.settings else NEVER
            redirect._threshold = redirect._seam.threshold if min_size is None else min_size

    def apply(self, min_size: int | None = None, device: Any = None) -> AbstractContextManager[Any]:
        if min_size is not None and (min_size := operator.index(min_size)) < 0:
            raise ValueError(f"min_size must not be negative, as {min_size} is")
        import_module(self.library)
        use, ending = [Settings(min_size, device)], ExitStack()
        with self._lock:
            self._uses.append(use)
            if len(self._uses) == 1:
                self._try(self._install)
            self._settle()
        ending.callback(self.end, use)
        return ending

    def end(self, use: list[Settings] | None = None) -> None:
        """One use of it, or else all."""
        with self._lock:
            self._uses = [other for other in self._uses if use is not None and other is not use]
            self._settle()
            if not self._uses:
                self._undo.close()
                self._redirects = []


def _put_back(owner: Any, name: str, redirect: Any) -> None:
    """If someone has patched over ours, theirs stays, and ours passes every call on."""
    if vars(owner).get(name) is redirect:
        setattr(owner, name, redirect.__wrapped__)


def when_imported(name: str, use: Callable[[ModuleType], Any]) -> None:
    """At once, if the module has been imported already."""
    import_module("wrapt").register_post_import_hook(use, name)
