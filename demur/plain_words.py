"""An operating point and its outcome as sentences, for the terminal and the report alike."""

from demur.operating_point import Goal, Threshold
from demur.outcomes import Outcome
from demur.wording import exact_percent, percent


def headline(goal: Goal, threshold: Threshold, outcome: Outcome) -> str:
    """What the user got. It follows the model's name."""
    if threshold.shortfall:
        return "accepts nothing: its goal cannot be certified, so every item goes to experts."
    bound = threshold.evidence.accuracy_bound
    accuracy = ""
    if goal.target_accuracy:
        accuracy = f" at {exact_percent(goal.target_accuracy)} accuracy or better"
    elif bound:
        # Rounded down, so that "or better" stays true.
        accuracy = f" at {exact_percent(int(1000 * bound) / 1000)} accuracy or better"
    accepted, deferred = 1 - outcome.delegation_rate, outcome.delegation_rate
    return f"accepts {percent(accepted)} of items{accuracy}; {percent(deferred)} go to experts."


def standing(goal: Goal, threshold: Threshold) -> str:
    """What is promised, and on what evidence."""
    if threshold.shortfall:
        return threshold.shortfall.message
    items, sure = threshold.evidence.items, exact_percent(goal.confidence)
    if goal.makes_promise:
        return f"Certified on {items:,} items, with {sure} confidence: {goal}."
    return (
        f"The goal is {goal}, which promises no accuracy. "
        f"The bound comes from {items:,} items, with {sure} confidence."
        if threshold.evidence.accuracy_bound
        else f"The goal is {goal}, which promises no accuracy."
    )


def measurement(outcome: Outcome, split: str) -> str:
    seen = f"On {outcome.items:,} {split} items it answered {outcome.accepted:,}"
    if outcome.accepted_accuracy is None:
        return f"{seen}."
    return f"{seen}, of which {outcome.wrong:,} wrongly ({percent(outcome.accepted_accuracy, 1)} right)."


def weakest_class(outcome: Outcome) -> str | None:
    """Accuracy hides rare classes, so this names the one that fares worst."""
    if not outcome.wrong:
        return None
    name = outcome.most_at_risk()[0]
    tally = outcome.by_class[name]
    sentence = (
        f"The true class with the largest share of wrong automatic answers is {name!r}: "
        f"{tally.wrong:,} of its {tally.items:,} items ({percent(tally.wrong / tally.items)})."
    )
    commonest, most = max(outcome.by_class.items(), key=lambda each: each[1].wrong)
    if most.wrong > tally.wrong:
        sentence += f" By number it is {commonest!r}, with {most.wrong:,} of the {outcome.wrong:,}."
    return sentence
