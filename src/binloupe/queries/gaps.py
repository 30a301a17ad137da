"""What the inputs of a call were missing. A result that is built on a partial one is partial."""

from collections.abc import Collection, Iterable

from binloupe.model.text import shorten

_MOST_TOLD = 3


class Gaps:
    """Whatever reads something partial notes it here, and `execute` puts it in the result. Threads may share it."""

    def __init__(self) -> None:
        self._subjects: dict[str, tuple[str, ...]] = {}

    def note(self, subject: str, warnings: Iterable[str]) -> None:
        """The subject is a function's or another file's name, or empty for the call's own file."""
        subject = shorten(subject, 60)
        if told := tuple(shorten(f"{subject}: {text}", 250) if subject else text for text in warnings):
            self._subjects[subject] = told

    def take_in(self, other: "Gaps") -> None:
        self._subjects.update(other._subjects.copy())

    def beyond(self, told: Collection[str]) -> list[str]:
        """The warnings that are not yet told. Past a few, only their subjects are named, so that a page has room."""
        subjects = self._subjects.copy()
        own = [text for text in subjects.pop("", ()) if text not in told]
        others = [
            (subject, text) for subject in sorted(subjects) for text in subjects[subject] if text not in told
        ]
        warnings = own + [text for _, text in others[:_MOST_TOLD]]
        if rest := others[_MOST_TOLD:]:
            names = shorten(", ".join(dict.fromkeys(subject for subject, _ in rest)), 200)
            warnings.append(f"{len(rest)} more warnings are about {names}.")
        return warnings
