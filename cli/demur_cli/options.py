"""What several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console

# Class names and paths are users' text, so nothing printed is read as markup.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

# A terminal obeys control characters, and names and notes come from other people.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


StoreOption = Annotated[
    Path, typer.Option("--store", envvar="DEMUR_STORE", help="The folder of bundles.")
]
VariantOption = Annotated[
    str | None,
    typer.Option(
        "--variant",
        envvar="DEMUR_VARIANT",
        help="Run this variant, such as float32.",
        show_default="the one that is served",
    ),
]
VariantsOption = Annotated[
    Literal["auto", "all", "none"],
    typer.Option("--variants", help="Faster variants to make: those that pay, all, or none."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for a program to read.")]
