"""`sycl-reduce cache`: where built kernels are kept, and how much room they take."""

from .._pack import disk_cache


def run(clear: bool) -> None:
    if (folder := disk_cache.folder()) is None:
        print(f"the cache is off: {disk_cache.OFF_SWITCH} is set, or there is no home folder")
        return
    entries = disk_cache.contents()
    held = f"{len(entries)} kernels, {sum(entries.values()) / 2**20:.1f} MiB"
    if clear:
        for path in entries:
            path.unlink(missing_ok=True)
        print(f"{folder}: removed {held}")
    else:
        print(f"{folder}: {held} of at most {disk_cache.MAX_BYTES >> 20} MiB")
