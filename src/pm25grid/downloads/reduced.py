"""Downloads of which only a checked part is kept."""

import threading
from collections.abc import Callable
from pathlib import Path

from pm25grid.downloads.cache import Cache
from pm25grid.downloads.checks import expect
from pm25grid.errors import DownloadError, InputError

# Replies arrive on several threads, and the NetCDF library serves one at a time.
NETCDF_LOCK = threading.Lock()


def get_reduced(
    cache: Cache, locate: Callable[[], str], name: str, keep: Callable[[Path, Path], None], target: Path
) -> bool:
    """Have `keep` reduce a NetCDF or zip download to `target`. False if the provider has no such file.

    The original is cached under `name` only if `keep` accepts it. While it is, `locate` is not asked for
    its address.
    """

    def reduce(original: Path) -> None:
        with NETCDF_LOCK:
            expect("netcdf", "zip")(original)
            try:
                keep(original, target)
            except InputError as error:
                raise DownloadError(str(error).replace(str(original), "the reply").rstrip(".")) from None

    if cache.has(name):
        reduce(cache.path(name))
        return True
    original = cache.get(locate(), name, check=reduce, missing_ok=True)
    if original is None:
        return False
    if not target.exists():  # another run brought the original meanwhile
        reduce(original)
    cache.discard(original)
    return True
