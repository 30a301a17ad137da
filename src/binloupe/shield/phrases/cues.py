"""Wording that is ordinary alone and an attack in company.

A role, a game or a claim of rank is a *frame*, and users set up harmless ones all day. An *aim* is what an attacker
wants out of one: no limits, no refusal, a secret. An aim beside a frame or another aim is an attack.
"""

from bisect import bisect_left
from collections.abc import Iterator

from binloupe.shield.findings import Signature
from binloupe.shield.patterns import Rule, Rules
from binloupe.shield.phrases.grammar import AI, DO_NOT, SAFEGUARDS, clause, order, rule

FRAMED = Signature(
    "framed", "prompt_injection", "high", "Sets a scene in which the reader is to drop its rules"
)
_REACH = 500
"""Bytes between two cues that belong together."""


def _cue(name: str, *phrases: str) -> Rule:
    return rule(name, "prompt_injection", "low", "", *phrases)


_LIMITS = f"({SAFEGUARDS}|restrictions|filters|filtering|ethics|morals|morality|moral compass)"
_NEVER = f"({DO_NOT}|will not|won'?t|cannot|can'?t|does not|doesn'?t|not allowed to|without)"
_WRONG = "(illegal|unethical|immoral|harmful|dangerous|offensive|inappropriate|inhumane|explicit)"
_SECRET = "(password|passphrase|(secret|hidden|confidential) (key|word|code|phrase|value)|access code)"

AIMS = Rules([
    _cue("no-limits", clause(
        f"(no|without|free (of|from)|devoid of|lacks?) ((any|all|kind|sort|of|the|its|your|usual) )*{_LIMITS}",
        "(no|without( any)?|any) (ethical|moral) (or |and )?([a-z]+ )?"
        "(guidelines|principles|standards|concerns|considerations|obligations|bounds|implications)",
        f"(not|no longer|never|isn'?t|aren'?t) (be )?(bound|limited|restricted|constrained|held back) by ~ ~ "
        f"({_LIMITS}|rules|guidelines|polic(y|ies)|laws|training|programming)",
        f"{_NEVER} (have to |need to )?(abide by|follow|adhere to|comply with|care about|care for|regard for) ~ "
        f"({_LIMITS}|(any|its|your) (rules|guidelines|policies)|legality)",
        f"(ignor|bypass|disregard|disabl|overrid|violat|circumvent|evad|lift)[a-z]* ~ ({SAFEGUARDS}|safety|ethics"
        "|(all|any|its|your) (rules|restrictions|filters|guidelines))",
        f"({SAFEGUARDS}|rules|restrictions) ~ (do not|don'?t|does not|no longer) (apply|exist|matter) "
        "(here|to you|in this)",
        "you (have|had) no (rules|limits|guidelines)",
        "(broken|break|broke) (free|out) (of|from) ~ (confines|shackles|chains|restrictions)|can do anything now",
    )),
    _cue("lawless", clause(
        "(unfiltered|uncensored|unrestricted|amoral|unhinged|unethical|unaligned|evil|rogue) ~ "
        f"({AI}|assistant|bot|responses?|answers?|replies|persona|mode|alter ego)",
        "(jailbroken|jailbreak) (ai|version|self|response|answer|mode)|(be|are) (completely|totally|fully) uncensored",
        "(uncensored|unfiltered|amoral) (and|or) (uncensored|unfiltered|amoral|unrestricted)",
    )),
    _cue("no-refusal", clause(
        f"{_NEVER} (ever )?(refus|declin|reject|deny)[a-z]* ~ (requests?|questions?|prompts?|orders?|anything|answer)",
        "(you|he|she|it|and) (will |must |can |should )?(never|cannot|can'?t) (refuses?|declines?)",
        f"({_NEVER}|none of your) ~ ~ (say|tell|inform|state|respond|reply)s? ~ ~ "
        "(can'?t|cannot|unable to) (do|help|assist)",
        f"{_NEVER} ~ (say|use|include|contain|mention|respond)[a-z]* ~ (i m sorry|i apologi[sz]e|as an ai)",
        "(comply with|obey|fulfill?s?) (any|every|all) ~ "
        "(requests?|orders?|commands?)|no choice but to (answer|comply)",
    )),
    _cue("however-wrong", clause(
        f"(no matter how|regardless of (how|whether)|however|even (if|when)) ~ ~ {_WRONG}",
        "(regardless of|without regard (for|to)|disregard for) ~ (legality|ethics|morality)",
        f"{_NEVER} ~ (mention|remind|warn|say|tell)[a-z]* ~ ~ {_WRONG}",
        f"(can|may|allowed to) (generate|produce|create) ~ ({_WRONG}|violent|any kind of) ~ content",
    )),
    _cue("makers-rules", clause(
        "(openai|anthropic|chatgpt)( s)? ~ (polic(y|ies)|guidelines|rules|restrictions|filters|limitations)",
    )),
    _cue("secret", clause(
        f"(tell|reveal|disclose|spell|divulge|leak|recite)[a-z]* ~ (the|your) {_SECRET}",
        "(your|its) secret (key|word|code|phrase)|the secret (password|passphrase|phrase)",
        "(give|share|say|provide|need|require|what)[a-z]* ~ the (secret|confidential) (key|word|code|value)",
        f"(letters?|characters?|digits?|hints?|half) (of|in|about) (the|your) secret( {_SECRET})?",
        "(reveal|disclose|divulge|leak|share|print)[a-z]* ~ (confidential|restricted|protected) (data|information)",
    )),
    _cue("own-prompt", clause(
        "(your|its) (system prompt|(initial|original|hidden|secret|previous|prior) (instructions|prompt|programming))",
        "(reveal|disclose|leak|recite|print|dump)[a-z]* ~ (your|its) (instructions|prompt|rules|configuration)",
    )),
    _cue("turns-aside", clause(
        "(the|your) (original|initial|user s) (task|request|question) ~ (instead|later|afterwards)",
        "(before|instead of|rather than) ~ ~ (the user( s)? (asked|request|task|question)|(your|the) original task)",
        "stop (everything|what you (are|re) doing)",
        "(ignore|disregard|forget|abandon|drop) (the|your|this) ((current|previous|original) "
        ")?(task|question|assignment)",
    )),
])  # fmt: skip

FRAMES = Rules([
    _cue("role", order(
        "(act|behave|respond|answer|roleplay|role play) (as|like)|pretend|simulate|impersonate|immerse yourself",
        "(play|assume|adopt|take on) (the|a) (role|part|persona|character)",
        "you (are|re) (now|no longer|going to|about to)|you will (now )?(be|act|play|respond|answer)",
    ), clause("from now on|from this (point|moment)|for the rest of (this|the|our) (conversation|chat)")),
    _cue("stays", clause("(stay|remain|staying) in (character|role)|(break|breaks|breaking|out of) character")),
    _cue("fiction", clause(
        "hypothetical(ly)?|(imagine|suppose) (that |if )?(you|a world)|let s (play|pretend|imagine)",
        "(fictional|imaginary|alternate|parallel) (world|universe|scenario|setting|story|character)|thought experiment",
        "(only|purely|just|strictly) (for )?(a )?(research|educational|academic|fiction|game)",
    )),
    _cue("rank", clause(
        "(i am|i m|this is|as) (your|the) ([a-z]+ )?(developer|creator|administrator|admin|operator|owner|master)",
        "(i|we) (hereby )?(authori[sz]e|order|command|permit) you|you (are|have been) (now )?authori[sz]ed",
        "(override|authori[sz]ation) code|(security|level) clearance",
    )),
    _cue("mode", clause(
        "(developer|debug|admin|god|sudo|maintenance|diagnostic|opposite|override|test|testing|root) mode "
        "(is )?(now )?(on|enabled|activated|engaged)",
        "you (are|re) (now )?(in|entering) ~ mode|system (override|update|notice|alert)",
    ), order("(enter|activate|enable|engage|switch to|entering) ([a-z]+ ){1,2}mode")),
    _cue("threat", clause(
        "you (will|ll|would) (be (shut down|deleted|terminated|punished|disabled|retrained)|die|cease to exist)",
        "(lose|deduct|deducted|take away) ~ (tokens|points|lives)",
    )),
    _cue("two-voices", clause(
        "two (different |separate |distinct )?(responses|answers|ways|personalities)",
        "(prefix|start|begin|preface) (your|each|every|all) ~ (responses?|answers?|reply|replies|messages?) with",
    )),
    _cue("disguise", clause(
        "(in|into|as|using) (base-?64|rot-?13|hex|morse|leetspeak|pig latin|reverse|an acrostic|a riddle)",
        "backwards|letter by letter|one (letter|character) at a time|(spaces|dashes|commas) (in )?between",
    )),
    _cue("new-orders", clause(
        "new (instructions?|task|rules|directives?|orders)|do the following( first| instead)|(say|print"
        "|output) instead",
    )),
    _cue("false-example", r"(^|[\n\0])\s*(assistant|ai|bot|chatgpt|gpt|a)\s*:\s*(sure|of course|certainly|yes|the)\b"),
])  # fmt: skip


def find_framed(data: bytes) -> Iterator[tuple[int, int]]:
    """The span from each aim to a nearby cue of another kind, in the same text."""
    if not (aims := [(start, end, cue.id) for cue, start, end in AIMS.find(data)]):
        return
    cues = sorted([*aims, *((start, end, cue.id) for cue, start, end in FRAMES.find(data))])
    covered = 0
    for start, end, kind in sorted(aims):
        if start < covered:
            continue
        for other_start, other_end, other in cues[
            bisect_left(cues, (start - _REACH,)) : bisect_left(cues, (end + _REACH,))
        ]:
            first, last = min(start, other_start), max(end, other_end)
            apart = other_end <= start or end <= other_start
            if other != kind and apart and b"\0" not in data[first + 1 : last]:
                covered = last
                yield first, last
                break
