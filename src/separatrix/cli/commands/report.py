"""``separatrix report``."""

from typing import Annotated

from separatrix.cli.console import notices, say, show_json, working
from separatrix.cli.files import require_writable, unused_name
from separatrix.cli.options import AsJson, DataFile, LabelFlags, ModelFile, ReadingFlags, flag
from separatrix.core.atomic import atomic_write
from separatrix.core.errors import InputError


def report(
    model_file: ModelFile,
    file: DataFile,
    *,
    output: Annotated[
        str | None, flag("--output -o", "The page to write. Default: report.html.", "FILE")
    ] = None,
    check: Annotated[
        bool, flag("--check/--no-check", "Look for separation, leaks and the like (default).")
    ] = True,
    labels: LabelFlags,
    reading: ReadingFlags,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page to send to a colleague: verdict, metrics, pictures and coefficients."""
    from separatrix.cli.report.page import build_report
    from separatrix.cli.report.subject import read_subject
    from separatrix.model.file import load_model

    output = unused_name("report.html") if output is None else output
    require_writable(output, model_file, file)
    if not output.lower().endswith((".html", ".htm")):
        raise InputError(f"-o {output!r} must end in .html. For a PDF, print that page from a browser.")
    model = load_model(model_file)
    with working("Writing the report"):
        subject = read_subject(model, file, labels, reading)
        page = build_report(subject, notices(), check=check)
    with atomic_write(output) as stream:
        size = stream.write(page.html.encode())
    if as_json:
        written = {"output": output, "format": "html", "bytes": size, "pictures": page.pictures}
        about = {
            "rows": len(subject.y) if subject.concordance else subject.evaluation.rows,
            "training_data": subject.file.is_training_data,
        }
        show_json(written | about | {"verdict": [p._asdict() for p in page.verdict]})
    else:
        say(*(point.claim for point in page.verdict), f"Wrote the report to {output}.")
