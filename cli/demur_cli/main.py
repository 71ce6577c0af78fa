"""The `demur` command."""

from importlib.metadata import version
from typing import Annotated

import typer

from demur.errors import DemurError
from demur_cli import evaluation, importing, scoring, serving, training
from demur_cli.options import console, errors

# The extra that brings each optional package.
_EXTRAS = {"onnxscript": "train", "timm": "train", "torch": "train", "transformers": "text"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group in (training, importing, evaluation, scoring, serving):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        console.print(version("demur"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Answer the items that a classifier is sure of, and hand the rest to experts."""


def main() -> None:
    try:
        app()
    except (DemurError, OSError) as error:
        errors.print(f"Error: {error}", style="red")
        raise SystemExit(1) from None
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        errors.print(
            f"Error: this command needs {error.name}. Install Demur with its "
            f'[{_EXTRAS[error.name]}] extra: pip install ".[{_EXTRAS[error.name]}]" in a clone.',
            style="red",
        )
        raise SystemExit(1) from None
