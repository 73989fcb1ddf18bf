"""``separatrix scorecard``."""

from typing import Annotated

from separatrix.cli.console import say, show_json
from separatrix.cli.files import require_model_file
from separatrix.cli.options import AsJson, ModelFile, flag


def scorecard(
    model_file: ModelFile,
    *,
    output: Annotated[
        str | None, flag("--output -o", "Save the card, for predict, evaluate and export.", "FILE")
    ] = None,
    points: Annotated[float, flag("--points", "The score at --odds. Default: 600.", "NUMBER")] = 600,
    odds: Annotated[float, flag("--odds", "To one, against the positive class. Default: 50.", "NUMBER")] = 50,
    pdo: Annotated[float, flag("--pdo", "The points that double the odds. Default: 20.", "NUMBER")] = 20,
    positive: Annotated[
        str | None, flag("--positive", "The class that low scores mean. Default: the model's.", "CLASS")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn an additive model into whole points for a few bins of each column."""
    from separatrix.model.file import load_model, save_model
    from separatrix.model.scorecard import card_aucs, card_rows, card_table, scorecard_of

    if output is not None:
        require_model_file(output, model_file)
    card = scorecard_of(load_model(model_file).with_positive(positive), points, odds, pdo)
    if output is not None:
        save_model(card, output)
    if as_json:
        scale = {"points": points, "odds": odds, "pdo": pdo, "positive": card.classes.tolist()[card.positive]}
        show_json(scale | {"bins": card_rows(card), "auc": card_aucs(card), "output": output})
        return
    print(card_table(card).text())
    if output is not None:
        say("", f"Saved the scorecard to {output}.")
