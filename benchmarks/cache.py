"""Generated data, kept in the user's cache folder so that each process need not make it again."""

import hashlib
import inspect
import os
import pickle
from importlib.metadata import version
from pathlib import Path

from separatrix.core.atomic import atomic_write


def cache_path(make, suffix, *args):
    """Where to keep the output of ``make(*args)``; the name changes with its code and its libraries."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "separatrix-benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    libraries = [version(name) for name in ("numpy", "pandas", "scikit-learn", "scipy")]
    key = hashlib.sha256(repr((inspect.getsource(make), args, libraries)).encode()).hexdigest()
    return folder / f"{make.__name__}-{key[:12]}{suffix}"


def cached(make, *args):
    """``make(*args)``, read from the cache when it is there."""
    path = cache_path(make, ".pickle", *args)
    if path.exists():
        with path.open("rb") as stream:
            return pickle.load(stream)
    data = make(*args)
    with atomic_write(path) as stream:
        pickle.dump(data, stream, protocol=4)  # under protocol 5 the arrays would not own their memory
    return data
