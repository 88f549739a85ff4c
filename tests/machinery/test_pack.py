"""The compiler itself is run by `sycl-reduce pack --check`; here a stand-in records its calls."""

import json
import shutil

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._pack import disk_cache, fingerprints, rebuild, sources, spirv, store, toolchain

pytestmark = pytest.mark.sampled

KEY = store.catalog()["sum-f4"], "inner"
IN_SUM = 'family, elements = "sum", "f4 f8 c8 c16"'


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A private copy of the kernel sources and the pack, with an empty cache and no compiler."""
    monkeypatch.setattr(sources, "FOLDER", shutil.copytree(sources.FOLDER, tmp_path / "sources"))
    monkeypatch.setattr(store, "PACK", shutil.copytree(store.PACK, tmp_path / "pack"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv(disk_cache.FOLDER_SETTING, str(tmp_path / "cache"))
    store.current.cache_clear()
    yield tmp_path
    store.current.cache_clear()


@pytest.fixture
def builds(monkeypatch):
    """The kernels of each run of the compiler. A kernel's binary is the run's number."""
    runs, catalog = [], json.dumps(list(store.catalog().values())).encode()

    def run(kernels, on_done=None):
        if not kernels:
            return {"catalog.json": catalog}
        runs.append(kernels)
        names = [f"{store.name_of(*k)}.{suffix}" for k in kernels for suffix in ("spv", "ptx")]
        return dict.fromkeys(names, b"build %2d" % len(runs))

    monkeypatch.setattr(toolchain, "run", run)
    monkeypatch.setattr(toolchain, "install", lambda: None)
    return runs


def edit(file, old, new):
    path = sources.FOLDER / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    store.current.cache_clear()


def edit_sum(statement):
    edit("reducers/sums.py", IN_SUM, f"{IN_SUM}\n    {statement}")


def stale(kernels):
    return {kernel for kernel in kernels if not store.current().is_packed(*kernel)}


def test_the_pack_is_current_and_complete():
    found = store.Store()
    assert not found.is_edited
    assert found.manifest["reducers"] == found.definitions.of_catalog()
    for kernel in store.kernels():
        entry = found.manifest["kernels"][store.name_of(*kernel)]
        assert entry["sources"] == found.definitions.of_kernel(*kernel)
        for suffix in kernel[0].formats(kernel[1]):
            assert suffix in entry
            assert (store.PACK / store.archive_of(*kernel, suffix)).exists()


def test_a_comment_leaves_the_pack_current(copy):
    edit_sum('# a comment\n    """and some text"""')
    assert not stale(store.kernels())


def test_switches_leave_only_the_code_that_they_need():
    packed, launch = store.binary(*KEY, "spv"), sr.plan(sr.sum, np.ones(9999, "f4")).launches[0]
    assert len(spirv.specialise(packed, launch.switches)) < len(packed) / 2


def test_a_stale_kernel_never_runs(copy):
    before = store.specialised_key(*KEY, sr.plan(sr.sum, np.ones(9, "f4")).launches[0].switches)
    edit_sum("edited = 1")
    assert store.specialised_key(*KEY, before[2]) != before
    with pytest.raises(sr.KernelError, match="sycl-reduce toolchain"):
        store.binary(*KEY, "spv")


@pytest.mark.full
@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("reducers/ends.py", "b.place < a", "b.place <= a", lambda spec, _: spec.family == "ends"),
        (
            "reducers/ends.py",
            "import math",
            "import cmath as math",
            lambda s, _: s.family == "ends",
        ),
        ("reducers/ends.py", "class End(", "UNUSED = 1\nclass End(", lambda *_: False),
        ("entries.py", "spec.panel_depth", "4", lambda _, traversal: traversal == "panel"),
        ("reducers/ends.py", "class End(", "math.pi = 3\nclass End(", lambda *_: True),
        ("dpex/bridge.py", "models.PrimitiveModel", "models.StructModel", lambda *_: True),
        ("toolchain.lock", "numba", "mumba", lambda *_: True),
    ],
)
def test_an_edit_makes_stale_just_the_kernels_that_use_it(copy, file, old, new, is_stale):
    kernels = store.kernels()
    edit(file, old, new)
    assert stale(kernels) == {kernel for kernel in kernels if is_stale(*kernel)}


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "record", "traversals"),
    [
        ("running", "RunningSwitches", {"running_stream"}),
        ("running", "BlockSwitches", {"scan_panel", "window_panel"}),
        ("running", "CarryArguments", {"carries"}),
        ("groups", "GroupSwitches", {"groups"}),
        ("layers", "SweepSwitches", {"normalise_stream", "normalise_panel"}),
    ],
)
def test_a_new_field_makes_stale_only_its_own_family(copy, file, record, traversals):
    kernels, start = store.kernels(), f"class {record}(NamedTuple):"
    edit(f"abi/{file}.py", start, f"{start}\n    new: Word = 0")
    assert stale(kernels) == {kernel for kernel in kernels if kernel[1] in traversals}


@pytest.mark.parametrize(
    "entry",
    [
        "from .used import LIMIT\ndef inner(): return LIMIT",
        "from .used import LIMIT as OTHER\ndef inner(): return OTHER",
        "from .relay import LIMIT\ndef inner(): return LIMIT",
        "from . import used\ndef inner(): return used.LIMIT.real",
        "from . import relay\ndef inner(): return relay.used.LIMIT",
        "from . import used\ndef inner(name): return getattr(used, name)",
        "def inner():\n    from .used import LIMIT\n    return LIMIT",
        "from .used import LIMIT\nclass Base: limit = LIMIT\nclass inner(Base): pass",
        "from .used import LIMIT\nTABLE = {}\nTABLE[0] = LIMIT\ndef inner(): return TABLE",
    ],
)
def test_a_fingerprint_follows_every_way_to_a_name(entry):
    def fingerprint(limit):
        texts = {
            sources.LOCK: "",
            "entries": entry,
            "relay": "from . import used\nfrom .used import LIMIT",
            "used": f"BASE = {limit}\nLIMIT = 2 * BASE",
        }
        return fingerprints.Definitions(texts).of_kernel(*KEY)

    assert fingerprint(1) == fingerprint("(1)") != fingerprint(2)


@pytest.mark.long
def test_edited_kernels_compile_once_for_each_edit(builds, copy):
    edit_sum("one = 1")
    assert [store.binary(*KEY, "spv") for _ in range(2)] == [b"build  1"] * 2
    edit("reducers/ends.py", "needs_index = True", "needs_index = 1")
    assert store.binary(*KEY, "spv") == b"build  1"
    edit_sum("two = 2")
    assert store.binary(*KEY, "spv") == b"build  2"
    for entry in disk_cache.contents():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert store.binary(*KEY, "spv") == b"build  3"


def test_an_edit_while_a_process_runs_is_not_filed_as_the_older_one(builds, copy):
    edit_sum("one = 1")
    older = store.current()
    edit_sum("two = 2")
    with pytest.raises(sr.KernelError, match="changed while this process ran"):
        older.binary(*KEY, "spv")
    assert not disk_cache.contents()


@pytest.mark.full
def test_a_rebuild_compiles_and_rewrites_only_what_changed(builds, copy):
    def files():
        return {path.name: path.read_bytes() for path in store.PACK.iterdir()}

    edited, neighbour = ((store.catalog()[f"product-{e}"], "inner") for e in ("i8", "f4"))
    before, kept = files(), store.binary(*neighbour, "spv")
    edit("reducers/product.py", '"product", "i8"', '"product", "i8"\n    edited = 1')
    assert rebuild.rebuild() == len(edited[0].traversals)
    assert {spec for run in builds for spec, _ in run} == {edited[0]}
    changed = {name for name, content in files().items() if content != before[name]}
    assert {name.partition(".")[0] for name in changed} == {"manifest", "product"}
    assert not store.current().is_edited
    assert store.binary(*edited, "spv").startswith(b"build")
    assert store.binary(*neighbour, "spv") == kept
    assert rebuild.rebuild() == 0


@pytest.mark.parametrize("name", [store.MANIFEST, store.archive_of(*KEY, "spv")])
def test_a_damaged_pack(copy, name):
    (copy / "pack" / name).write_bytes((copy / "pack" / name).read_bytes()[:2000])
    with pytest.raises(sr.KernelError, match=f"damaged .*{name}"):
        store.binary(*KEY, "spv")


def test_the_compiler_says_that_it_needs_linux(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    for call in (toolchain.install, lambda: toolchain.run([KEY])):
        with pytest.raises(sr.KernelError, match="only on Linux"):
            call()
