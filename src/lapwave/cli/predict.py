"""`lapwave predict`: from a saved run and tables to predictions."""

from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import FILES, LATER, READING, SETTLED, SEVERAL, WHOLE_GRAPHS, Device, OutTable, flag
from lapwave.cli.output import STATUS, say
from lapwave.learn.options import declare, with_options


@with_options
class LinkQuestions:
    pairs: Path | None = flag("For links: a table of pairs to score.", Path, "FILE")
    top: int | None = declare("For links: name this many new neighbours of each node.", int, "K", "count", default=None)


def predict(
    run: Annotated[Path, typer.Argument(help="The folder that lapwave train or embed wrote.", metavar="RUN")],
    out: OutTable,
    data: Annotated[Given, FILES, SEVERAL.without("schema"), READING.without(*SETTLED), WHOLE_GRAPHS, LATER],
    questions: Annotated[Given, Flags(LinkQuestions)],
    device: Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file named by --out.")] = False,
) -> None:
    """Predict from a saved run, on data that may be new.

    lapwave predict run --edges edges.csv --nodes nodes.csv --out may.csv
    lapwave predict run --tables shop --labels today.csv --out risks.csv
    lapwave predict run --edges ratings.csv --top 20 --out lists.csv
    """
    from lapwave.jobs.predicting import predict_from_run

    STATUS.announce("Predicting")
    predict_from_run(run, data, questions, device, out, overwrite, say)
