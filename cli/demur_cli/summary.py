"""How `train` and `import` end: what the user got, in plain words."""

from typing import TYPE_CHECKING

from demur_cli.goals import goal_flags
from demur_cli.options import console

if TYPE_CHECKING:
    from demur.operating_point import Goal, Threshold
    from demur.outcomes import Outcome
    from demur.publishing import Published


def print_summary(published: "Published") -> None:
    from demur import plain_words
    from demur.wording import percent

    bundle, (split, outcome, curve, variant) = published
    point = bundle.manifest.operating_point
    threshold = point.thresholds[variant]
    console.print(f"Published {bundle.name} version {bundle.version} in {bundle.folder}.")
    for sentence in plain_words.variants(bundle.manifest, variant):
        console.print(sentence)
    if split == "test":
        console.print(
            f"On the test items: accuracy {percent(curve.accuracy[-1], 1)} with nothing deferred, "
            f"AUCOC {100 * curve.aucoc():.2f}."
        )
    console.print()
    print_outcome(bundle.name, point.goal, threshold, outcome, split)
    if threshold.shortfall and (reachable := threshold.shortfall.reachable):
        console.print(
            "To use that goal without training again, serve the model and run: "
            f"demur operating-point {bundle.name} {goal_flags(reachable)}"
        )


def print_outcome(
    name: str, goal: "Goal", threshold: "Threshold", outcome: "Outcome", split: str
) -> None:
    from demur import plain_words

    style = "bold yellow" if threshold.shortfall else "bold"
    console.print(f"{name} {plain_words.headline(goal, threshold, outcome)}", style=style)
    console.print(plain_words.standing(goal, threshold))
    # The certifying items chose the threshold, so their own accuracy would flatter it.
    if outcome.accepted and split != "certifying":
        console.print(plain_words.measurement(outcome, split))
    if weakest := plain_words.weakest_class(outcome):
        console.print(weakest)
