"""The files that a FILE argument stands for."""

import glob
import os


def paths_of(file: str) -> tuple[str, ...]:
    """The files in a folder or matching a pattern. Any other name stands for itself."""
    is_pattern = glob.escape(file) != file and not os.path.lexists(file) and "://" not in file
    if not (is_pattern or os.path.isdir(file)):
        return (file,)
    from separatrix.training.scanning.scan import find_files

    return find_files(file)
