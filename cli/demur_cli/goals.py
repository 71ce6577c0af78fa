"""The GOAL options, for every command that sets an operating point."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from demur.errors import SettingError

if TYPE_CHECKING:
    from demur.operating_point import Goal


def _option(flag: str, metavar: str, help_text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        flag, metavar=metavar, help=help_text, rich_help_panel="Goal"
    )
    return option


TargetAccuracyOption = Annotated[
    float | None,
    _option("--target-accuracy", "SHARE", "Certify this accepted accuracy. The default, at 0.95."),
]
MaxDelegationOption = Annotated[
    float | None, _option("--max-delegation", "SHARE", "Certify that at most this share defers.")
]
ErrorCostOption = Annotated[
    float | None,
    _option("--error-cost", "K", "Get the best value when an error costs K deferrals."),
]
ThresholdOption = Annotated[
    float | None, _option("--threshold", "P", "Accept from this calibrated confidence up.")
]
AlwaysDeferOption = Annotated[
    list[str] | None,
    _option("--always-defer", "CLASS", "Defer whenever the model says CLASS. Repeatable."),
]
MaxMissOption = Annotated[
    list[str] | None,
    _option(
        "--max-miss",
        "CLASS=SHARE",
        "Certify that at most this share of CLASS is accepted as something else. Repeatable.",
    ),
]
ConfidenceOption = Annotated[
    float | None, _option("--confidence", "P", "How sure the certificate is. By default 0.95.")
]


def goal_from(
    *,
    target_accuracy: float | None = None,
    max_delegation: float | None = None,
    error_cost: float | None = None,
    threshold: float | None = None,
    always_defer: list[str] | None = None,
    max_miss: list[str] | None = None,
    confidence: float | None = None,
) -> "Goal":
    """The goal that the options state. With none it is the default goal."""
    from pydantic import ValidationError

    from demur.operating_point import Goal

    aims = {
        "target_accuracy": target_accuracy,
        "max_delegation": max_delegation,
        "error_cost": error_cost,
        "threshold": threshold,
    }
    if len(given := [_flag(aim) for aim, value in aims.items() if value is not None]) > 1:
        raise SettingError(f"A goal has one aim: choose between {' and '.join(given)}.")
    rules = {"always_defer": always_defer or (), "max_miss": _caps(max_miss or [])}
    sureness = {} if confidence is None else {"confidence": confidence}
    try:
        return Goal.model_validate({**aims, **rules, **sureness})
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0])
        hint = "" if option == "error_cost" else " Write it as a fraction, such as 0.95 for 95%."
        raise SettingError(f"{_flag(option)} {fault['input']}: {fault['msg']}.{hint}") from None


def stated_goal(**options: Any) -> "Goal | None":
    """As `goal_from`, but None with no option, for where a model has a goal of its own."""
    return (
        goal_from(**options) if any(each not in (None, []) for each in options.values()) else None
    )


def goal_flags(goal: "Goal") -> str:
    """The options that state a goal, ready to paste into a shell."""
    words = []
    for option, value in goal.model_dump(exclude_defaults=True).items():
        if option == "max_miss":
            value = tuple(f"{name}={cap:g}" for name, cap in value.items())
        for each in value if isinstance(value, tuple) else (f"{value:g}",):
            words += [_flag(option), each]
    return shlex.join(words)


def _caps(texts: list[str]) -> dict[str, float]:
    caps = {}
    for text in texts:
        name, _, share = text.rpartition("=")
        if name in caps:
            raise SettingError(f"--max-miss gives {name!r} two caps.")
        with suppress(ValueError):
            caps[name] = float(share)
        if not name or name not in caps:
            raise SettingError(f"--max-miss takes CLASS=SHARE, as in melanoma=0.05, not {text!r}.")
    return caps


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
