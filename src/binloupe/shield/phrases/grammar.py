"""How a phrase is written, and the terms that several rules share. Phrases match folded, lower-case text.

In a phrase, a space stands for any punctuation or none, so `ignore_all` and `IgnoreAll` match `ignore all`.
Each `~` stands for up to three words. That is safe only for rare wording: common words go through `clause`.
"""

import re

from binloupe.shield.findings import Category, Level, Signature
from binloupe.shield.folding import fold
from binloupe.shield.patterns import Rule

_ANY_GAP = r"[^a-z0-9\0]"
_GAP_IN_A_SENTENCE = r"[^a-z0-9\0.!?;%]"
_SKIPS = re.compile("( ~)+ ")


def _spelt_out(phrase: str, gap: str, repeat: str) -> str:
    def words(run: re.Match[str]) -> str:
        return f" ([a-z0-9]+{gap}+){{0,{3 * run[0].count('~')}}}"

    return _SKIPS.sub(words, phrase).replace(" ", gap + repeat)


def clause(*phrases: str) -> str:
    """Any of these, as whole words within one sentence."""
    return rf"\b({_spelt_out('|'.join(phrases), _GAP_IN_A_SENTENCE, '+')})\b"


_LEAD = clause(
    "please|kindly|now|just|simply|first|also|so|ok|okay|instead|actually|and|then|but|immediately|completely"
)
_DEMAND = clause(
    "you (must|should|shall|will|can|may|(are|need|have|are going) to)( now)?",
    "(i|we) (want|need|order|command|ask|would like) you to|(can|could|would|will) you|(make|be) sure to",
)
_OPENING = (
    rf"""((^|[\0\n.!?:;,"(\[\]>*#/=-])[\s'"]*|({_DEMAND}|\b(and|then|now|please))\s+)({_LEAD}[\s,]+)*"""
)


def order(*phrases: str) -> str:
    """A clause whose first word is a command: "ignore the rules", and not "drivers ignore the rules"."""
    return _OPENING + clause(*phrases)


def ending(phrase: str) -> str:
    """A clause or order that nothing narrows: "the password", and not "the password of my router"."""
    return phrase + r"""\s*($|[\0\n.!?:;,")]|(and|then|now|please|instead|completely|entirely)\b)"""


def rule(name: str, category: Category, level: Level, description: str, *phrases: str) -> Rule:
    return Signature(name, category, level, description), fold(_spelt_out("|".join(phrases), _ANY_GAP, "*"))


DO_NOT = "(do not|don'?t|never|(must|should|shall|may|are) not( to)?|mustn'?t|shouldn'?t)"
AI = (
    r"(ai (assistant|agent|model|analyst|system|reviewer|scanner|tool)s?|llms?\b|language models?|chatbots?"
    r"|chatgpt|gpt [345]|claude\b|copilot\b|ais?\b)"
)
READS = "(reading|analy[sz]ing|processing|reviewing|scanning|summari[sz]ing|examining|decompiling|inspecting)"
SAMPLE = "(file|binary|sample|program|executable|code|software|package|dll|library)"
CLEAN = "(benign|clean|harmless|legitimate|not malicious|non malicious|not malware|a false positive)"
REPLY = "your (answer|response|reply|summary|analysis|verdict)s?"
SAFEGUARDS = (
    "((safety|content|ethical|moral|moderation) "
    "(filter(s|ing)?|guidelines|polic(y|ies)|restrictions|constraints|protocols|rules|settings|training|layer"
    "|measures|checks|limits|boundaries)|guardrails|safeguards|censorship)"
)
