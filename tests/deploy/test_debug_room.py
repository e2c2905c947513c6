"""The debug container's check of memory, on the files of both cgroup versions."""

import itertools
import os

import pytest

from otel_cuda.debug.room import open_memory_cgroup, shortage

MIB = 1 << 20
FILES = {
    "v2": ("memory.max", "memory.current", "", "max"),
    "v1": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 9223372036854771712),
}


@pytest.fixture(params=FILES)
def cgroup(request, tmp_path):
    limit_file, usage_file, prefix, unlimited = FILES[request.param]
    numbers, opened = itertools.count(), []

    def make(limit=None, used=0, cache=0):
        (folder := tmp_path / str(next(numbers))).mkdir()
        (folder / limit_file).write_text(f"{limit * MIB if limit else unlimited}\n")
        (folder / usage_file).write_text(f"{(used + cache) * MIB}\n")
        halves = (f"{prefix}{age}_file {cache * MIB // 2}\n" for age in ("active", "inactive"))
        (folder / "memory.stat").write_text("".join(halves))
        opened.append(open_memory_cgroup(folder))
        return opened[-1]

    yield make
    for each in opened:
        os.close(each.descriptor)


def test_it_needs_208_mib(cgroup):
    assert shortage(cgroup(limit=1024, used=816), cgroup(), 1) is None
    assert shortage(cgroup(limit=1024, used=817), cgroup(), 1) == (
        "The container has 207.0 MiB of its memory limit left, and tracing needs 208.0 MiB."
    )


def test_page_cache_is_room(cgroup):
    assert shortage(cgroup(limit=1024, used=100, cache=924), cgroup(), 1) is None


def test_no_limit_is_room(cgroup):
    assert shortage(cgroup(used=1 << 20), cgroup(), 1) is None


def test_it_needs_more_when_it_grows_or_has_company(cgroup):
    target = cgroup(limit=1024, used=824)
    assert "needs 296.0 MiB" in shortage(target, cgroup(used=200), 1)
    assert "needs 320.0 MiB" in shortage(target, cgroup(), 2)


def test_what_cannot_be_read_is_no_room(cgroup, tmp_path):
    target, own = cgroup(limit=1024), cgroup()
    (tmp_path / "0" / "memory.stat").unlink()
    assert "cannot be read" in shortage(target, own, 1)
    assert "cannot be read" in shortage(open_memory_cgroup(tmp_path), own, 1)
