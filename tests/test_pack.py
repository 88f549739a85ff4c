"""The compiler itself is run by `sycl-reduce pack --check`; here a stand-in records its calls."""

import shutil

import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.catalog import KERNELS
from sycl_reduce._pack import store, toolchain

KEY = KERNELS[0]


def forget():
    for cached in (store.source_hash, store.pack_is_current, store.unpack):
        cached.cache_clear()


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A private copy of the kernel sources and the pack, with an empty cache."""
    monkeypatch.setattr(
        toolchain, "SOURCES", shutil.copytree(toolchain.SOURCES, tmp_path / "sources")
    )
    monkeypatch.setattr(toolchain, "LOCK", toolchain.SOURCES / toolchain.LOCK.name)
    monkeypatch.setattr(store, "PACK", shutil.copytree(store.PACK, tmp_path / "pack"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget()
    yield tmp_path
    forget()


def edit(copy, text):
    (copy / "sources" / "reducers" / "sums.py").write_text(text)
    forget()


def test_the_pack_is_current_and_complete():
    assert store.pack_is_current()
    for key in KERNELS:
        assert all(store.binary(key, suffix) for suffix in key.formats)


def test_a_stale_kernel_never_runs(copy):
    edit(copy, "# edited")
    with pytest.raises(sr.KernelError, match="sycl-reduce toolchain"):
        store.binary(KEY, "spv")


def test_edited_kernels_compile_once_for_each_edit(copy, monkeypatch):
    builds = []

    def compile_kernels(keys):
        builds.append(keys)
        return {store.file_name(keys[0], "spv"): b"build %d" % len(builds)}

    monkeypatch.setattr(toolchain, "compile_kernels", compile_kernels)
    edit(copy, "# one")
    assert [store.binary(KEY, "spv") for _ in range(2)] == [b"build 1"] * 2
    edit(copy, "# two")
    assert store.binary(KEY, "spv") == b"build 2"
    for entry in (copy / "cache").rglob("*.xz"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert store.binary(KEY, "spv") == b"build 3"


@pytest.mark.parametrize("name", [store.MANIFEST, store.archive_of(KEY)])
def test_a_damaged_pack(copy, name):
    (copy / "pack" / name).write_bytes((copy / "pack" / name).read_bytes()[:-20])
    with pytest.raises(sr.KernelError, match=f"damaged .*{name}"):
        store.binary(KEY, "spv")


def test_the_compiler_says_that_it_needs_linux(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    for call in (toolchain.install, lambda: toolchain.compile_kernels([KEY])):
        with pytest.raises(sr.KernelError, match="only on Linux"):
            call()
