"""How each kind of piece looks: on dark, on light, and with no colour at all."""

from functools import cache

from rich.style import Style
from textual.app import App

_STYLES = {
    # kind: (dark, light, no colour)
    "addr": ("#7f8a9a", "#6a737d", "dim"),
    "dim": ("#7f8a9a", "#6a737d", "dim"),
    "remark": ("#7f8a9a", "#6a737d", "dim"),
    "byte": ("#b8c0cc", "#444d56", ""),
    "mnemonic": ("#82aaff", "#0550ae", ""),
    "keyword": ("bold #c792ea", "bold #8250df", "bold"),
    "type": ("#82aaff", "#0550ae", ""),
    "number": ("#f7a072", "#a04100", ""),
    "string": ("#a5d98a", "#116329", ""),
    "name": ("#ffd479", "#7d4e00", "bold"),
    "label": ("#ffd479", "#7d4e00", "bold"),
    "heading": ("bold #ffd479", "bold #7d4e00", "bold"),
    "variable": ("#9cdcfe", "#0a3069", ""),
    "comment": ("italic #5fd7c7", "italic #0b6e75", "italic"),
    "high": ("bold #ff6b6b", "bold #cf222e", "bold"),
    "suspect": ("bold #ff6b6b", "bold #cf222e", "bold"),
    "medium": ("#ffb454", "#9a6700", "bold"),
    "low": ("#82aaff", "#0550ae", ""),
    "taken": ("#7ee787", "#1a7f37", ""),
    "not-taken": ("#ff7b72", "#cf222e", ""),
    "always": ("#79c0ff", "#0969da", ""),
    "case": ("#d2a8ff", "#8250df", ""),
    "box": ("#6b7686", "#8c959f", "dim"),
    "chosen-box": ("bold #ffd479", "bold #7d4e00", "bold"),
    "lacking": ("strike #565f6c", "strike #a5adb6", "dim strike"),
    "tab": ("bold #14171c on #82aaff", "bold #ffffff on #0550ae", "reverse"),
    # These are laid over the others.
    "cursor": ("reverse", "reverse", "reverse"),
    "row": ("on #2a313d", "on #dde6f3", "underline"),
    "linked": ("on #243a33", "on #d8f0dd", "underline"),
    "word": ("on #4a4220", "on #fff1b0", "bold"),
    "match": ("#14171c on #ffb454", "#14171c on #ffc966", "bold underline"),
}


@cache
def _column(position: int) -> dict[str, Style]:
    return {kind: Style.parse(styles[position] or "none") for kind, styles in _STYLES.items()}


def styles_of(app: App[None]) -> dict[str, Style]:
    return _column(2 if app.no_color else 0 if app.current_theme.dark else 1)
