"""``separatrix check``."""

import textwrap
from typing import Any

from separatrix.cli.console import counted, heading, say, show_json, working
from separatrix.cli.options import AsJson, ColumnFlags, DataFile, ReadingFlags
from separatrix.core.text_table import printable

_VERDICTS = {
    "complete": "Separation: complete. A fit without a penalty has no finite answer.",
    "quasi": "Separation: quasi-complete. Without a penalty, some coefficients are infinite.",
    "overlap": "Separation: none. The classes overlap, so a fit without a penalty has a finite answer.",
    "undetermined": "Separation: undetermined.",
}
_TITLES = {
    "separation": "Separation",
    "leak": "Possible leaks",
    "extreme": "Extreme cells",
    "collinear": "Collinear columns",
    "constant": "Constant columns",
    "identifier": "Identifiers",
    "rare": "Rare levels",
    "balance": "Class balance",
    "unchecked": "Not checked",
}


def check(file: DataFile, *, as_json: AsJson = False, columns: ColumnFlags, reading: ReadingFlags) -> None:
    """Look for separation, collinear columns, leaks and odd cells, and say what to do about each."""
    from separatrix.cli.training import read_training
    from separatrix.encoding import EncodingOptions
    from separatrix.separation.findings import examine
    from separatrix.training.problem import one_shot

    with working(f"Reading {file}"):
        data = read_training(file, columns, reading)
    options = EncodingOptions(
        columns.missing, tuple(data.categorical), tuple(data.text), columns.basis, **columns.word_options()
    )
    weights = data.weights
    with working("Checking"), data.in_file_terms(), one_shot():
        facts = examine(data.X, data.y, weights, options).to_dict()
    for finding in facts["findings"]:
        row = finding.pop("row")
        finding["line"] = None if row is None else int(data.table.lines[row])
        finding["message"] = data.terms.word(finding["message"])
    counts = data.y.value_counts(name="#" + data.target).sort(data.target)
    facts |= {"file": data.name, "target": data.target, "rows": data.rows, "left_out": data.left_out}
    facts |= dict(zip(("classes", "class_rows"), (column.to_list() for column in counts), strict=True))
    if as_json:
        show_json(facts)
    else:
        _show(facts)


def _show(facts: dict[str, Any]) -> None:
    from separatrix.cli.description import class_sizes

    say(f"Checked {counted(facts['rows'], 'row')} of {facts['file']} for predicting {facts['target']}")
    say(f"Classes: {class_sizes(facts)}", _VERDICTS[facts["separation"]])
    kinds = dict.fromkeys([*_TITLES, *(finding["kind"] for finding in facts["findings"])])
    for kind in kinds:
        if messages := [finding["message"] for finding in facts["findings"] if finding["kind"] == kind]:
            heading(_TITLES.get(kind, kind))
            for message in messages:
                lines = textwrap.wrap(printable(message), 100, break_long_words=False, break_on_hyphens=False)
                say(f"  - {lines[0]}", *(f"    {line}" for line in lines[1:]))
    if not facts["findings"]:
        say("No collinear or constant columns, rare levels, leaks or extreme cells were found.")
