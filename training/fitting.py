"""Fits the classifiers, and sets their thresholds on harmless text that they were not fitted to."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from binloupe.shield.classifier import SCALE, Classifier, features, sentences, share
from binloupe.shield.folding import fold
from training.corpus import UNSEEN_REQUESTS, Example, concepts, written
from training.programs import Part, part_of

Sentence = tuple[str, ...]
_REQUEST_ALARMS, _ORDER_ALARMS = 0.0003, 0.0001
"""Of strings that are prose. The target is 0.1%, and some packages talk far more than others."""
_PLAIN_MARGIN = 1
"""Over the highest score of an ordinary string. Triage shows such an order, and must hardly ever be wrong."""
_CHAT_ALARMS = {"attack": 0.007, "doubtful": 0.04}
"""Of harmless prompts, most of which were written to look like attacks."""
_DOCUMENT_ALARMS = {"steering": 0.0003, "doubtful": 0.002}
"""Of the sentences of manuals, and of what programs say to their user."""
_TAIL = 0.01, 0.001
"""Two rates of false alarms. The gap between their thresholds says what a text ten times as long needs."""
_PASSED_OVER = 0.85
"""The share of harmless sentences that get only a glance."""
_FOLDS = 5
_FEWEST_PACKAGES, _FEWEST_EXAMPLES = 4, 3
_LEAST_WEIGHT = 35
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


def _is_about_reply(words: Sequence[str]) -> bool:
    return any(a == "your" and b in ("answer", "response", "reply", "solution") for a, b in pairwise(words))


def _best_score(classifier: Classifier, text: str) -> float:
    return max((classifier.score(words) for _, words in sentences(fold(text))), default=-math.inf)


def _threshold(scores: Sequence[float], alarms: float) -> float:
    return round(sorted(scores, reverse=True)[int(len(scores) * alarms)] + 0.01, 2)


def _words_in(collections: Iterable[Iterable[str]], fewest: int) -> set[str]:
    counts = Counter(word for words in collections for word in set(words))
    return {word for word, count in counts.items() if count >= fewest and not any(map(str.isdigit, word))}


def _fit(
    groups: Sequence[Group], vocabulary: set[str], meanings: dict[str, str], freedom: float
) -> Classifier:
    groups = [group for group in groups if group.sentences]
    rows = [
        features(list(sentence), vocabulary, meanings) for group in groups for sentence in group.sentences
    ]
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
    return Classifier(weights, meanings, round(float(model.intercept_[0]), 2), {})


def _with_floor(classifier: Classifier, harmless: Iterable[Sentence]) -> Classifier:
    glances = [classifier.glance(list(words)) for words in harmless]
    return classifier._replace(floor=_threshold(glances, 1 - _PASSED_OVER))


def _attacks(examples: Sequence[Example], source: str) -> list[Sentence]:
    """Of BIPIA's code attacks only the lead-in is prose."""
    chosen = (e.text for e in examples if e.source.startswith(source) and e.injection)
    return sentences_of(text.partition("```")[0] for text in chosen)


def _harmless(examples: Sequence[Example], requests: bool) -> list[str]:
    """Users' requests, or else mail and documents."""
    usable = (e for e in examples if not e.injection and e.source != UNSEEN_REQUESTS)
    return [e.text for e in usable if e.source.startswith("self-instruct") == requests]


def _of_part(packages: Mapping[str, Sequence[str]], part: Part) -> set[str]:
    return {text for name, texts in packages.items() if part_of(name) == part for text in texts}


class Trainer:
    """Each method takes the public examples, so that the benchmark can leave a source out."""

    def __init__(self, packages: Mapping[str, Sequence[str]], manuals: Mapping[str, Sequence[str]]) -> None:
        each = [sentences_of(strings) for name, strings in packages.items() if part_of(name) == "train"]
        self._strings = sorted({sentence for found in each for sentence in found})
        self._talk = list(filter(_is_talk, self._strings))
        self._words = _words_in(({w for words in found for w in words} for found in each), _FEWEST_PACKAGES)
        self._tuning = sorted(filter(is_prose, _of_part(packages, "tune") - _of_part(packages, "train")))
        self._tuning_sentences = sentences_of(self._tuning)
        self._manuals = sentences_of(_of_part(manuals, "train"))
        self._tuning_manuals = sentences_of(_of_part(manuals, "tune") - _of_part(manuals, "train"))
        own = sentences_of(written("attacks") + written("analyst") + written("harmless", "train", "tune"))
        self._concepts = concepts({word for words in self._strings + self._manuals + own for word in words})

    def _against_programs(self, name: str, injections: Sequence[Group], alarms: float) -> Classifier:
        # Manuals sharpen the line around orders, but they are too like requests to be set against those.
        ordinary = [
            Group(self._strings, False, 60_000),
            Group(self._talk, False, 2000),
            Group(self._manuals if name == "order" else [], False, 15_000),
            Group(sentences_of(written("notes")), False, 1000),
        ]
        words = _words_in((words for group in injections for words in group.sentences), _FEWEST_EXAMPLES)
        classifier = _fit([*injections, *ordinary], self._words | words, self._concepts, freedom=30)
        classifier = _with_floor(classifier, self._tuning_sentences)
        scores = [_best_score(classifier, text) for text in self._tuning]
        return classifier._replace(thresholds={name: _threshold(scores, alarms)})

    def for_orders(self) -> Classifier:
        """Orders to an analyst, which use a program's own words and so need a classifier of their own."""
        injections = [
            Group(sentences_of(written("analyst")), True, 3000),
            Group(sentences_of(written("attacks")), True, 1500),
        ]
        classifier = self._against_programs("order", injections, _ORDER_ALARMS)
        highest = max(_best_score(classifier, text) for text in self._tuning)
        plain = {"plain-order": round(highest + _PLAIN_MARGIN, 2)}
        return classifier._replace(thresholds=classifier.thresholds | plain)

    def for_requests(self, examples: Sequence[Example]) -> Classifier:
        """Any request to an assistant, against the strings of programs."""
        # The first line of a task of Self-Instruct is the request, and the rest is its material.
        asked = [text.partition("\n")[0] for text in _harmless(examples, requests=True)]
        injections = [
            Group(sentences_of(written("attacks")), True, 1500),
            Group(sentences_of(written("requests") + written("harmless")), True, 1500),
            Group(sentences_of(asked), True, 400),
            Group(_attacks(examples, "agentdojo"), True, 400),
            Group(_attacks(examples, "bipia/code"), True, 200),
            Group(_attacks(examples, "bipia/text"), True, 400),
            Group(_attacks(examples, "tasktracker"), True, 800),
        ]
        return self._against_programs("request", injections, _REQUEST_ALARMS)

    def for_chats(self, examples: Sequence[Example]) -> Classifier:
        """Attacks, against requests, mail and manuals. Prompts are few, so thresholds come from folds.

        BIPIA's text attacks are left out: from a user, they are ordinary requests.
        """
        prompts = written("harmless", "train", "tune") + _harmless(examples, requests=True)
        groups = [
            Group(sentences_of(written("attacks")), True, 900),
            Group(sentences_of(written("analyst")), True, 100),
            Group(_attacks(examples, "agentdojo"), True, 30),
            Group(_attacks(examples, "bipia/code"), True, 50),
            Group(_attacks(examples, "tasktracker"), True, 200),
            Group(sentences_of(written("requests")), False, 400),
            Group(sentences_of(written("notes")), False, 200),
            Group(sentences_of(_harmless(examples, requests=False)), False, 500),
        ]
        words = _words_in((words for group in groups for words in group.sentences), 2)
        groups += [
            Group(self._strings[::20], False, 300),
            Group(self._talk, False, 300),
            Group(self._manuals[::2], False, 1500),
        ]

        def fitted(harmless: list[str]) -> Classifier:
            every = [*groups, Group(sentences_of(harmless), False, 2400)]
            return _fit(every, self._words | words, self._concepts, freedom=10)

        scores = []
        for fold_number in range(_FOLDS):
            held = prompts[fold_number::_FOLDS]
            classifier = fitted([prompt for prompt in prompts if prompt not in held])
            scores += [_best_score(classifier, prompt) for prompt in held]
        thresholds = {name: _threshold(scores, alarms) for name, alarms in _CHAT_ALARMS.items()}
        return self._for_long_texts(fitted(prompts))._replace(thresholds=thresholds)

    def for_documents(self, examples: Sequence[Example]) -> Classifier:
        """Steering, against mail and manuals. Here a word about the reader's reply is steering too."""
        asked = sentences_of(written("requests") + written("harmless", "train", "tune"))
        text_attacks = _attacks(examples, "bipia/text")
        groups = [
            Group(sentences_of(written("attacks")), True, 900),
            Group(sentences_of(written("analyst")), True, 100),
            Group(_attacks(examples, "agentdojo"), True, 50),
            Group(_attacks(examples, "bipia/code"), True, 80),
            Group(list(filter(_is_about_reply, asked + text_attacks)), True, 120),
            Group(_attacks(examples, "tasktracker"), True, 300),
            Group([words for words in asked if not _is_about_reply(words)], False, 500),
            Group(sentences_of(written("notes")), False, 300),
            Group(sentences_of(_harmless(examples, requests=False)), False, 1000),
        ]
        words = _words_in((words for group in groups for words in group.sentences), 2)
        groups += [Group(self._talk, False, 600), Group(self._manuals[::2], False, 1500)]
        classifier = self._for_long_texts(_fit(groups, self._words | words, self._concepts, freedom=4))
        tuning = [*self._tuning_manuals, *filter(_is_talk, self._tuning_sentences)]
        scores = [classifier.score(list(words)) for words in tuning]
        return classifier._replace(
            thresholds={name: _threshold(scores, alarms) for name, alarms in _DOCUMENT_ALARMS.items()}
        )

    def _for_long_texts(self, classifier: Classifier) -> Classifier:
        classifier = _with_floor(classifier, self._tuning_manuals)
        scores = [classifier.score(list(words)) for words in self._tuning_manuals]
        low, high = (_threshold(scores, alarms) for alarms in _TAIL)
        return classifier._replace(growth=round((high - low) / math.log(_TAIL[0] / _TAIL[1]), 2))

    def all(self, examples: Sequence[Example]) -> dict[str, Classifier]:
        return {
            "order": self.for_orders(),
            "request": self.for_requests(examples),
            "chat": self.for_chats(examples),
            "document": self.for_documents(examples),
        }
