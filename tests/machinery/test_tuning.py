import json
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._cli import tune
from sycl_reduce._cli.main import main
from sycl_reduce._execution import cache, tuning_file

from ..conftest import CONFIG_FOLDER_SETTINGS
from ..devices import is_cpu, put

VERSION_1 = Path(__file__).parents[1] / "stored" / "tuning-1.json"
POLICY = sr.TilePolicy(32, 2, 256, 16, 1)


def as_a_new_process():
    tuning_file.winners.cache_clear()
    cache.entries.clear()


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in CONFIG_FOLDER_SETTINGS:
        monkeypatch.setenv(name, str(tmp_path))
    tuning_file.path().parent.mkdir(parents=True)
    as_a_new_process()
    yield tuning_file.path()
    as_a_new_process()


def policy_of(op, axis):
    return sr.plan(op, put(np.zeros((1024, 4096), "f4")), axis=axis).policy


def limits():
    return select.for_host_data().limits


def test_a_version_1_file_steers_its_reducer_and_regime(file):
    file.write_text(
        VERSION_1.read_text().replace("NAME | DRIVER", f"{limits().name} | {limits().driver}")
    )
    assert policy_of(sr.sum, 1) == POLICY
    assert POLICY not in (policy_of(sr.sum, 0), policy_of(sr.var, 1))


@pytest.mark.parametrize(
    "content",
    [
        b"\xff{",
        b"[]",
        pytest.param(b"[" * 100_000, id="deep"),
        VERSION_1.read_bytes(),
        VERSION_1.read_bytes().replace(b'"version": 1', b'"version": 99'),
        VERSION_1.read_bytes().replace(b"256", b'"many"'),
    ],
)
def test_a_corrupt_or_foreign_file_is_ignored_with_a_warning(file, content):
    file.write_bytes(content)
    with pytest.warns(RuntimeWarning, match="ignoring the tuning file"):
        assert policy_of(sr.sum, 1) != POLICY


def test_a_stored_policy_that_does_not_fit_is_ignored_with_a_warning(file):
    tuning_file.save(limits(), {("sum-f4", "rows"): sr.TilePolicy(4096, 4096, 1, 8, 8)})
    with pytest.warns(RuntimeWarning, match="ignoring"):
        assert policy_of(sr.sum, 1).wg_n < 4096


def test_saving_loses_nothing(file):
    file.write_bytes(VERSION_1.read_bytes())
    tuning_file.save(limits(), {})
    assert "NAME | DRIVER" in json.loads(file.read_text())["devices"]
    file.write_text("notes")
    with pytest.warns(RuntimeWarning):
        tuning_file.save(limits(), {})
    assert file.with_suffix(".unreadable").read_text() == "notes"


@pytest.mark.long
def test_tune_stores_what_measured_fastest(file, monkeypatch, capsys):
    def stopwatch(calls, wait, repeats):
        return {policy: 1 if policy == POLICY else 2 for policy in calls}

    monkeypatch.setattr(tune, "candidates", lambda current, is_cpu: [current, POLICY])
    monkeypatch.setattr(tune, "median_seconds", stopwatch)
    assert main(["tune", "--ops", "max", "softmax", "--mib", "16"]) == 0
    assert str(file) in capsys.readouterr().out
    as_a_new_process()
    assert [policy_of(sr.max, axis) for axis in (None, 0, 1)] == [POLICY] * 3
    x = put(np.zeros(1 << 22, "f4"))
    for call in [
        (sr.reduce_segments, sr.max, x, np.arange(0, x.size, 500)),
        *[(sr.reduce_groups, sr.max, x, np.arange(x.size) % 7)] * is_cpu(),
        (sr.nn.softmax, x.reshape(-1, 2048), 1),
    ]:
        assert sr.plan(*call).policy == POLICY
