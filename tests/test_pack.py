"""The compiler itself is run by `sycl-reduce pack --check`; here a stand-in records its calls."""

import shutil

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.catalog import KernelKey
from sycl_reduce._pack import sources, spirv, store, toolchain

KEY = store.catalog()["sum-f4"], "inner"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A private copy of the kernel sources and the pack, with an empty cache."""
    monkeypatch.setattr(sources, "FOLDER", shutil.copytree(sources.FOLDER, tmp_path / "sources"))
    monkeypatch.setattr(store, "PACK", shutil.copytree(store.PACK, tmp_path / "pack"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    store.manifest.cache_clear()
    yield tmp_path
    store.manifest.cache_clear()


def edit(copy, text):
    with (copy / "sources" / "reducers" / "sums.py").open("a") as file:
        file.write(text)
    store.manifest.cache_clear()


def test_the_pack_is_current_and_complete():
    assert store.manifest()
    for spec, traversal in store.kernels():
        names = {f"{spec.name}.{traversal}.{s}" for s in KernelKey("", traversal).formats}
        assert names <= set(store.manifest()["files"])


def test_a_comment_leaves_the_pack_current(copy):
    edit(copy, '# a comment\n"""and some text"""\n')
    assert store.manifest()


def test_switches_leave_only_the_code_that_they_need():
    packed, launch = store.binary(*KEY, "spv"), sr.plan(sr.sum, np.ones(9999, "f4")).launches[0]
    assert len(spirv.specialise(packed, launch.switches)) < len(packed) / 2


def test_a_stale_kernel_never_runs(copy):
    edit(copy, "EDITED = 1\n")
    with pytest.raises(sr.KernelError, match="sycl-reduce toolchain"):
        store.binary(*KEY, "spv")


def test_edited_kernels_compile_once_for_each_edit(copy, monkeypatch):
    builds = []

    def compile_kernels(keys):
        builds.append(keys)
        return {"sum-f4.inner.spv": b"build %d" % len(builds)}

    monkeypatch.setattr(toolchain, "run", compile_kernels)
    edit(copy, "ONE = 1\n")
    assert [store.binary(*KEY, "spv") for _ in range(2)] == [b"build 1"] * 2
    edit(copy, "TWO = 2\n")
    assert store.binary(*KEY, "spv") == b"build 2"
    for entry in (copy / "cache").rglob("*.xz"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert store.binary(*KEY, "spv") == b"build 3"


@pytest.mark.parametrize("name", [store.MANIFEST, store.archive_of(KEY[0], "spv")])
def test_a_damaged_pack(copy, name):
    (copy / "pack" / name).write_bytes((copy / "pack" / name).read_bytes()[:2000])
    with pytest.raises(sr.KernelError, match=f"damaged .*{name}"):
        store.binary(*KEY, "spv")


def test_the_compiler_says_that_it_needs_linux(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    for call in (toolchain.install, lambda: toolchain.run([KEY])):
        with pytest.raises(sr.KernelError, match="only on Linux"):
            call()
