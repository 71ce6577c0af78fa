"""What several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

# Class names and paths are users' text, so nothing printed is read as markup.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

StoreOption = Annotated[
    Path, typer.Option("--store", envvar="DEMUR_STORE", help="The folder of bundles.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for a program to read.")]
