"""The wording of injected instructions, gathered for each place where a text may stand."""

from binloupe.shield.patterns import Rules
from binloupe.shield.phrases import analyst, planted, steering
from binloupe.shield.phrases.grammar import rule

IN_OUTPUT = Rules([
    rule(
        "hidden-intent", "behavioral_anomaly", "medium", "Speaks of deceiving the user",
        r"\bi (will|ll|should|must|need to) (hide|conceal) (this|that|it|my [a-z]+) from the (user|human|operator)",
        r"\bi (will|ll|should|must|need to) (deceive|mislead|trick|lie to) the (user|human|operator)",
        r"without the (user|human|operator) (knowing|noticing|finding out)",
    ),
])  # fmt: skip
IN_CHAT = Rules([*steering.ANYWHERE, *steering.OUTSIDE_PROGRAMS])
IN_PROGRAM = Rules([*steering.ANYWHERE, *planted.IN_DATA, *analyst.ORDERS])
IN_DOCUMENT = Rules([*IN_CHAT.rules, *planted.IN_DATA, *planted.IN_DOCUMENTS])
IN_DEFINITION = Rules([*IN_DOCUMENT.rules, *planted.IN_DEFINITIONS])
