"""``separatrix summary``."""

from separatrix.cli.coefficient_table import TableFlags, show_coefficients
from separatrix.cli.options import ModelFile


def summary(model_file: ModelFile, *, showing: TableFlags) -> None:
    """Print a saved model's coefficients, with their errors, intervals and odds ratios."""
    from separatrix.model.file import load_model

    show_coefficients(load_model(model_file), showing)
