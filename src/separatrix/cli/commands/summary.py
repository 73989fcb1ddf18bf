"""``separatrix summary``."""

from separatrix.cli.coefficient_table import TableFlags, show_coefficients
from separatrix.cli.console import show_json
from separatrix.cli.options import ModelFile
from separatrix.core.errors import InputError


def summary(model_file: ModelFile, *, showing: TableFlags) -> None:
    """Print a saved model's coefficients with errors, intervals and odds ratios, or its additive effects."""
    from separatrix.model.effects import effects_of
    from separatrix.model.file import load_model

    model = load_model(model_file)
    if model.additive is None:
        show_coefficients(model, showing)
        return
    if showing.reference is not None:
        raise InputError("An additive model's effects are against an average row. Leave out --reference.")
    effects = effects_of(model, showing.level)
    if showing.as_json:
        about = {"level": effects.level, "baseline": effects.baseline, "importances": effects.importances}
        show_json(about | {"summary": effects.to_dicts()})
    else:
        print(getattr(effects.table(), showing.table)())
