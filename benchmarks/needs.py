"""Saying which package is missing, and how to install it."""

import importlib.util


class Unavailable(Exception):
    """A data set or a peer is not installed. The other workloads can still run."""


def need_module(module, package=None):
    """The import specification of ``module``, which the PyPI ``package`` provides."""
    spec = importlib.util.find_spec(module)
    if spec is None:
        raise Unavailable(f"{module} is not installed. Run: pip install {package or module}")
    return spec


def need_file(path, package):
    """Check for a file that the Debian ``package`` provides."""
    if not path.is_file():
        raise Unavailable(f"{path} is missing. Run: sudo apt-get install {package}")
