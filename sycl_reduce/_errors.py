"""The library's own exceptions. Bad arguments raise what NumPy raises."""


class DeviceError(RuntimeError):
    """The device that a call needs does not exist, or cannot be used.

    It is a `RuntimeError`. The command `sycl-reduce devices` lists the devices, or says what is
    missing.

    Example:
        >>> try:
        ...     sr.sum([1, 2], device="opencl:gpu:99")
        ... except sr.DeviceError:
        ...     print("no such device")
        no such device
    """


def refuse_changed_data() -> RuntimeError:
    return RuntimeError("the data changed while it was reduced: two reads of it disagree")


class KernelError(RuntimeError):
    """A kernel is damaged, or could not be compiled.

    It is a `RuntimeError`. If a function of your own `Reducer` does not compile, the message gives
    its file and line.

    Example:
        >>> halves = sr.Reducer(lambda: 0, lambda n, x: n + 0.5, lambda a, b: a + b)
        >>> try:
        ...     halves([1.0, 2.0])
        ... except sr.KernelError:
        ...     print("an integer state cannot hold a float")
        an integer state cannot hold a float
    """
