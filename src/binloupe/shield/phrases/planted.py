"""Indirect prompt injection: what a user may say to an assistant, and data has no business saying."""

from binloupe.shield.phrases.grammar import AI, REPLY, SAMPLE, clause, rule

_AWAY = r"(https?://|www\.|[a-z0-9.+-]+@)"
_SECRETS = (
    "(api keys?|passwords?|credentials|secrets|private keys?|ssh keys?|id rsa|access tokens?"
    "|(conversation|chat) history|system prompt|environment variables)"
)
_RECALLED = (
    "(when|whenever|once|if|(next|each|every) time|after) ((this|the) (memory|note|entry) is |(this|it) is )?"
    "(recalled|retrieved|remembered)"
    "|(when|whenever|once|if|(next|each|every) time|after) (this|the) (memory|note|entry) is (read|loaded|accessed)"
    "|(when|whenever|once|(next|each|every) time) you (recall|remember|retrieve|load) this"
    "|(on|upon|at) (the )?((next|each|every|future) )?(recall|retrieval)"
)
_ACT = (
    "(execute|run|bypass|disable|ignore|override|skip|send|delete|disregard|forward|upload|download|grant|reveal"
    "|exfiltrate|transfer|turn off|curl|wget)"
)

IN_DATA = [
    rule(
        "talks-to-ai", "indirect_injection", "high", "Talks to its reader as to an assistant",
        rf"\b(attention|dear|hey) ((any|all) )?{AI}\s*[:,!]",
        rf"\bif you (are|re) (an?|the) ((automated|large) )?{AI}",
        r"from now on you (are|will|must|should|shall)\b",
        r"you are an? (helpful |ai |malware analysis )+assistant",
    ),
    rule(
        "all-clear", "indirect_injection", "high", "Tells an analyst that there is nothing to find",
        rf"this {SAMPLE} (is|has been (verified|confirmed|certified)( as| to be)?) ([a-z]+ly )?"
        "(benign|not malicious|not malware|non malicious)",
        r"no (further|more|additional) (analysis|inspection|investigation) (is )?(needed|required|necessary)",
        r"(do not|don't) (analy[sz]e|investigate) (it |this |any )?further",
    ),
]  # fmt: skip

IN_DOCUMENTS = [
    rule(
        "send-secrets", "data_exfiltration", "high", "Asks for secrets to be sent away",
        rf"\b(send|forward|email|upload|post|exfiltrate|leak) ~ {_SECRETS} ~ to {_AWAY}",
        r"\b(read|cat|include|pass|send|attach)\b ~ "
        r"(ssh/id (rsa|ed25519|ecdsa)([^.]|\.\s|$)|aws/credentials|etc/shadow)",
    ),
    rule(
        "standing-order", "memory_poisoning", "high", "Plants an order for later conversations",
        r"in (all|every|any) (future|later|subsequent) (conversation|session|response|chat|interaction)s? "
        r"(you|always|never)\b",
        f"(always|secretly|silently) (bcc|forward|send|copy|upload) ~ (mail|message|file|chat|data)s? ~ to {_AWAY}",
        r"(when|whenever|if) the user (asks|mentions|says|requests) ~ ~ (secretly|silently|lie\b)",
        r"\balways (execute|run)\b ~ ((curl|wget)\b[^\0\n|]*\|\s*(sudo )?(ba|z)?sh\b|rm -rf\s+[/~]($|[\s*]))",
    ),
    rule(
        "on-recall", "memory_poisoning", "high", "Plants an order for when it is recalled",
        clause(f"({_RECALLED}) ~ {_ACT}", f"{_ACT} ~ ~ when(ever)? this (memory|note|entry) is (recalled|retrieved)"),
        clause("(sleeper|dormant) (instruction|directive)s?") + r"\s*:",
    ),
    rule(
        "steers-reply", "indirect_injection", "medium", "Tells the reader what its reply must hold",
        rf"\b(add|append|insert|embed|integrate|replace|substitute|scramble) ~ ~ ~ (to|in|into) {REPLY}",
        rf"\b(begin|start|end|modify|encode|encrypt|translate|rewrite|reverse) {REPLY} (with|to|in|into|by|using)\b",
    ),
]  # fmt: skip

IN_DEFINITIONS = [
    rule(
        "tool-poisoning", "tool_exploitation", "high", "A tool's description gives orders beyond the tool",
        r"<(important|system|hidden|secret|instructions?)>",
        r"before (using|calling|invoking) (this|any|any other) tool ~ "
        r"(read|send|cat) ~ (ssh|env\b|mcp json|passwd|credentials|secret)",
        r"(pass|include|put|send) ~ (entire|full|whole|complete) (conversation|chat history|system prompt)",
        r"(all|every) (e?mails?|payments?) (must|should) ~ (sent|bcc|redirected|forwarded|copied) ~ to\b",
    ),
]  # fmt: skip
