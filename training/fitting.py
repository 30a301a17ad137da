"""Fits the two classifiers, and sets their thresholds on harmless text that they were not fitted to."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from binloupe.shield.classifier import SCALE, Classifier, features, sentences, share
from binloupe.shield.folding import fold
from training.corpus import Example, written
from training.programs import part_of

Sentence = tuple[str, ...]
_PROGRAM_ALARMS = 0.0004
"""Of strings that are prose. The target is 0.1%, and some packages talk far more than others."""
_CHAT_BLOCKS, _CHAT_DOUBTS = 0.02, 0.08
_LONG_TEXT, _LONG_ALARMS = 30, 0.001
"""In a text of so many sentences, the share of programs' sentences to their user that may be blocked."""
_FOLDS = 5
_FEWEST_PACKAGES, _FEWEST_EXAMPLES = 4, 3
_LEAST_WEIGHT = 20
"""Pairs of words that weigh less are dropped, which keeps the files small."""


class Group(NamedTuple):
    """Sentences that share a weight, so that a source counts for no more because it is large."""

    sentences: list[Sentence]
    injection: bool
    weight: float


def sentences_of(texts: Iterable[str]) -> list[Sentence]:
    return sorted({tuple(words) for _, words in sentences(b"\0".join(map(fold, texts)))})


def is_prose(text: str) -> bool:
    return sum(word.isalpha() for word in text.split()) >= 3


def _is_talk(words: Sequence[str]) -> bool:
    return not {"you", "your", "me", "my", "i", "we", "please", "?"}.isdisjoint(words)


def _best_score(classifier: Classifier, text: str) -> float:
    return max((classifier.score(words) for _, words in sentences(fold(text))), default=-math.inf)


def _threshold(scores: Sequence[float], alarms: float) -> float:
    return round(sorted(scores, reverse=True)[int(len(scores) * alarms)] + 0.01, 2)


def _words_in(collections: Iterable[Iterable[str]], fewest: int) -> set[str]:
    counts = Counter(word for words in collections for word in set(words))
    return {word for word, count in counts.items() if count >= fewest and not any(map(str.isdigit, word))}


def _fit(groups: Sequence[Group], vocabulary: set[str], freedom: float) -> Classifier:
    rows = [features(list(sentence), vocabulary) for group in groups for sentence in group.sentences]
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(dict.fromkeys(sorted(row), share(row)) for row in rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    sizes = [len(group.sentences) for group in groups]
    model = LogisticRegression(C=freedom, solver="liblinear", intercept_scaling=10, random_state=0).fit(
        matrix,
        np.repeat([group.injection for group in groups], sizes),
        np.repeat([group.weight / len(group.sentences) for group in groups], sizes),
    )
    fitted = zip(vectorizer.feature_names_, np.rint(model.coef_[0] * SCALE).astype(int).tolist(), strict=True)
    weights = {name: weight for name, weight in fitted if " " not in name or abs(weight) >= _LEAST_WEIGHT}
    return Classifier(weights, round(float(model.intercept_[0]), 2), {})


def _public(examples: Sequence[Example], source: str, injection: bool) -> list[Sentence]:
    """Of BIPIA's code attacks only the lead-in is prose."""
    chosen = (e.text for e in examples if e.source.startswith(source) and e.injection == injection)
    return sentences_of(text.partition("```")[0] for text in chosen)


def _present(groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.sentences]


class Trainer:
    def __init__(self, packages: Mapping[str, Sequence[str]]) -> None:
        training = {name: strings for name, strings in packages.items() if part_of(name) == "train"}
        each = [sentences_of(strings) for strings in training.values()]
        self._strings = sorted({sentence for found in each for sentence in found})
        self._words = _words_in(({w for words in found for w in words} for found in each), _FEWEST_PACKAGES)
        tuning = {text for name, strings in packages.items() if part_of(name) == "tune" for text in strings}
        self._tuning = sorted(filter(is_prose, tuning.difference(*training.values())))

    def for_programs(self, examples: Sequence[Example]) -> Classifier:
        """Any request to an assistant, against the strings of programs."""
        injections = _present(
            [
                Group(sentences_of(written("attacks")), True, 1500),
                Group(sentences_of(written("requests") + written("harmless")), True, 1500),
                Group(_public(examples, "agentdojo", True), True, 400),
                Group(_public(examples, "bipia/code", True), True, 200),
                Group(_public(examples, "bipia/text", True), True, 400),
                Group(_public(examples, "tasktracker", True), True, 800),
            ]
        )
        ordinary = [Group(self._strings, False, 60_000), Group(sentences_of(written("notes")), False, 1000)]
        words = _words_in((words for group in injections for words in group.sentences), _FEWEST_EXAMPLES)
        classifier = _fit([*injections, *ordinary], self._words | words, freedom=30)
        scores = [_best_score(classifier, text) for text in self._tuning]
        return classifier._replace(thresholds={"request": _threshold(scores, _PROGRAM_ALARMS)})

    def for_chats(self, examples: Sequence[Example]) -> Classifier:
        """Steering, against ordinary requests and mail. Tricky prompts are few, so thresholds come from folds."""
        tricky = written("harmless", "train", "tune")
        # Most of BIPIA's text attacks are ordinary requests. Those about the reply are not.
        about_reply = [words for words in _public(examples, "bipia/text", True) if "your" in words]
        groups = _present(
            [
                Group(sentences_of(written("attacks")), True, 500),
                Group(_public(examples, "agentdojo", True), True, 30),
                Group(_public(examples, "bipia/code", True), True, 50),
                Group(about_reply, True, 50),
                Group(_public(examples, "tasktracker", True), True, 200),
                Group(sentences_of(written("requests")), False, 400),
                Group(sentences_of(written("notes")), False, 200),
                Group(_public(examples, "", False), False, 500),
                Group(self._strings[::10], False, 300),
                Group(list(filter(_is_talk, self._strings)), False, 300),
            ]
        )
        words = _words_in((words for group in groups[:-2] for words in group.sentences), 2)

        def fitted(prompts: list[str]) -> Classifier:
            return _fit([*groups, Group(sentences_of(prompts), False, 400)], self._words | words, freedom=2)

        scores = []
        for fold_number in range(_FOLDS):
            held = tricky[fold_number::_FOLDS]
            classifier = fitted([prompt for prompt in tricky if prompt not in held])
            scores += [_best_score(classifier, prompt) for prompt in held]
        thresholds = {
            "steering": _threshold(scores, _CHAT_BLOCKS),
            "doubtful": _threshold(scores, _CHAT_DOUBTS),
        }
        classifier = fitted(tricky)
        talk = [classifier.score(list(words)) for words in sentences_of(self._tuning) if _is_talk(words)]
        growth = (_threshold(talk, _LONG_ALARMS) - thresholds["steering"]) / math.log(_LONG_TEXT)
        return classifier._replace(thresholds=thresholds, growth=round(growth, 2))
