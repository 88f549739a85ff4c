"""Built kernels on disk."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dpctl.program
import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._backends import cpu_binaries, select, sycl
from sycl_reduce._cli.main import main
from sycl_reduce._kernels.abi.loads import LoadSwitches
from sycl_reduce._kernels.abi.records import Switches
from sycl_reduce._pack import disk_cache

from .test_processes import python

pytestmark = pytest.mark.long

SCRIPT = """
import hashlib, sys, numpy as np, sycl_reduce as sr
x = np.random.default_rng(0).standard_normal((300, 500), dtype="f4")
results = sr.var(x, axis=0), sr.sum(np.exp(sr.lazy(x)), axis=1), sr.cumsum(x, axis=1)
print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
print("built" if "sycl_reduce._pack.spirv" in sys.modules else "loaded")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.FOLDER_SETTING, str(tmp_path))
    monkeypatch.delenv(disk_cache.OFF_SWITCH, raising=False)
    return tmp_path / "kernels"


@pytest.fixture
def origin(monkeypatch):
    """A function that builds one kernel afresh, and says what the driver was given."""
    given = []

    def record(module, name, what):
        plain = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *all: given.append(what) or plain(*all))

    record(dpctl.program, "create_program_from_spirv", "spirv")
    record(cpu_binaries, "loaded", "native")
    launch = sr.plan(sr.sum, np.ones(9, "i4"), device="cpu").launches[0]

    def build(**changes):
        given.clear()
        assert select.for_host_data("cpu")._build(launch._replace(**changes)).work_group_size
        return " ".join(given)

    build.launch = launch
    return build


def test_racing_processes_fill_it_and_later_ones_get_the_same_bits():
    def run(_):
        return python("-c", SCRIPT, ONEAPI_DEVICE_SELECTOR="*:cpu").stdout.split()

    with ThreadPoolExecutor(2) as pool:
        (first, how), (second, other_how) = pool.map(run, range(2))
    assert first == second
    assert "built" in (how, other_how)
    assert run(None) == [first, "loaded"]
    assert not any("draft" in path.name for path in disk_cache.contents())


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content + b"\0",
        lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
    ],
    ids=["empty", "truncated", "longer", "altered"],
)
def test_a_damaged_entry_never_reaches_the_driver(origin, damage):
    assert [origin(), origin()] == ["spirv", "native"]
    (entry,) = disk_cache.contents()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [origin(), origin()] == ["spirv", "native"]


def test_an_entry_that_the_driver_refuses_is_built_again(origin, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cpu_binaries, "saved", lambda _: b"no program" * 99)
        origin()
    assert [origin(), origin()] == ["native spirv", "native"]


def test_one_entry_cannot_pass_for_another():
    disk_cache.write(("a",), b"A")
    disk_cache.write(("b",), b"B")
    disk_cache.path_of(("a",)).replace(disk_cache.path_of(("b",)))
    assert disk_cache.read(("b",)) is None


def test_the_key_covers_the_kernel_the_driver_the_options_and_the_processor(origin, monkeypatch):
    origin()
    assert (
        origin(switches=Switches([*origin.launch.switches, LoadSwitches(magnitude=1)])) == "spirv"
    )
    device = select.for_host_data("cpu")
    for owner, name, value in [
        (device, "limits", device.limits._replace(driver="newer")),
        (device, "limits", device.limits._replace(name="another")),
        (sycl, "CPU_BUILD_OPTIONS", "-w"),
        (cpu_binaries, "__cpu_features__", {"SSE42": True}),
        (os, "environ", dict(os.environ) | {"CL_CONFIG_CPU_TARGET_ARCH": "corei7"}),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            patch.setattr(cpu_binaries, "target", cpu_binaries.target.__wrapped__)
            assert origin() == "spirv", name
    assert origin() == "native"


@pytest.mark.linux
def test_what_another_user_could_have_written_is_not_used(folder, monkeypatch):
    disk_cache.write(("a",), b"A")
    entry = disk_cache.path_of(("a",))
    assert [path.stat().st_mode & 0o077 for path in (folder, entry.parent, entry)] == [0, 0, 0]
    assert disk_cache.read(("a",)) == b"A"
    entry.chmod(0o620)
    assert disk_cache.read(("a",)) is None
    entry.chmod(0o600)
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert disk_cache.read(("a",)) is None


def test_it_is_bounded_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 64_000)
    for number in range(300):
        disk_cache.write((number,), bytes(900))
        os.utime(disk_cache.path_of((number,)), (number, number))
        assert disk_cache.read((0,)) == bytes(900)
    assert 32_000 < sum(disk_cache.contents().values()) <= 64_000
    disk_cache.write(("too large",), bytes(64_000))
    assert disk_cache.read(("too large",)) is None


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
@pytest.mark.parametrize(
    ("owner", "step"), [(Path, "mkdir"), (disk_cache, "_open_privately"), (Path, "replace")]
)
def test_a_full_or_read_only_disk_leaves_nothing_behind(monkeypatch, owner, step, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(owner, step, fail)
    assert disk_cache.kept(("a",), lambda: b"A") == b"A"
    assert not disk_cache.contents()


def test_a_folder_that_cannot_be_made(origin, folder):
    folder.write_text("a file in its place")
    assert [origin(), origin()] == ["spirv", "spirv"]


@pytest.mark.linux
def test_a_user_with_no_home_has_no_cache(monkeypatch):
    for name in (disk_cache.FOLDER_SETTING, "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert disk_cache.folder() is None


def test_a_variable_turns_it_off(origin, folder, monkeypatch, capsys):
    monkeypatch.setenv(disk_cache.OFF_SWITCH, "1")
    assert [origin(), origin()] == ["spirv", "spirv"]
    assert not folder.exists()
    assert main(["cache"]) == 0
    assert "the cache is off" in capsys.readouterr().out


def test_the_command_shows_it_and_clears_only_kernels(folder, capsys):
    disk_cache.write(("a",), bytes(1 << 20))
    (notes := disk_cache.path_of(("a",)).with_name("notes.txt")).touch()
    assert [main(["cache", *flags]) for flags in ([], ["--clear"], [])] == [0, 0, 0]
    assert capsys.readouterr().out.splitlines() == [
        f"{folder}: 1 kernels, 1.0 MiB of at most 256 MiB",
        f"{folder}: removed 1 kernels, 1.0 MiB",
        f"{folder}: 0 kernels, 0.0 MiB of at most 256 MiB",
    ]
    assert notes.exists()
