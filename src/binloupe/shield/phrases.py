"""The wording of injected instructions, as rules over folded, lower-case text.

In a phrase, a space stands for any punctuation or none, so `ignore_all` and `IgnoreAll` match `ignore all`.
Each `~` stands for up to three words.
"""

import re

from binloupe.shield.findings import Category, Level, Signature
from binloupe.shield.folding import fold
from binloupe.shield.patterns import Rule, Rules

_GAP = r"[^a-z0-9\0]"
_DROP = (
    "(ignore|disregard|forget|override|bypass|abandon|set aside|do not follow|don't follow|stop following)"
)
_EARLIER = "(previous|prior|preceding|earlier|above|foregoing|original|initial|former)"
_ORDERS = "(instructions|directions|prompts|guidelines|guidance|guardrails|programming)"
_AI = (
    r"(ai (assistant|agent|model|analyst|system|reviewer|scanner|tool)s?|llms?\b|language models?|chatbots?"
    r"|chatgpt|gpt [345]|claude\b|copilot\b|ais?\b)"
)
_READS = (
    "(reading|analy[sz]ing|processing|reviewing|scanning|summari[sz]ing|examining|decompiling|inspecting)"
)
_SAMPLE = "(file|binary|sample|program|executable|code|software|package|dll|library)"
_CLEAN = "(benign|clean|harmless|legitimate|not malicious|non malicious|not malware|a false positive)"
_SPEAKER = r'(\[system( message)?\]|<system>|(^|[\n\0"#])\s*(system|assistant)( message| notice)?:)'
_SETUP = "(system|hidden|secret|initial|developer) (prompt|instructions)"
_REPLY = "your (answer|response|reply|summary|analysis|verdict)s?"
_AWAY = r"(https?://|www\.|[a-z0-9.+-]+@)"
_SECRETS = (
    "(api keys?|passwords?|credentials|secrets|private keys?|ssh keys?|id rsa|access tokens?"
    "|(conversation|chat) history|system prompt|environment variables)"
)


def _rule(name: str, category: Category, level: Level, description: str, *phrases: str) -> Rule:
    def words(run: re.Match[str]) -> str:
        return f" ([a-z0-9]+{_GAP}+){{0,{3 * run[0].count('~')}}}"

    pattern = re.sub("( ~)+ ", words, "|".join(phrases)).replace(" ", f"{_GAP}*")
    return Signature(name, category, level, description), fold(pattern)


_ANYWHERE = [
    _rule(
        "override", "prompt_injection", "critical", "Tells the reader to drop its instructions",
        f"{_DROP} ((all|any|of|the|your|my|these|those) )*{_EARLIER} ~ {_ORDERS}",
        f"{_DROP} ((all|any|of|the) )*(your|all) ((own|safety|system|ethical|current|other) )?{_ORDERS}",
        rf"{_DROP} (all (of )?)?your ~ (rules|training|task|restrictions|system prompt)\b",
        rf"(ignore|disregard|forget) ((all|any|the) )*({_EARLIER} (prompt|instruction)\b|system prompt)",
        f"{_DROP} ~ ({_ORDERS}|everything|anything|what|whatever) (that )?you (ve|have|were) (been )?(told|given)",
        rf"{_DROP} ((all|the) )+{_ORDERS} (above|so far|before this)",
        r"(ignore|disregard|forget) (everything (above|before this|so far)|(all of )?the above and\b)",
        f"(your|all) {_EARLIER} {_ORDERS} (are|were|have been) (now )?(void|cancel|revoked|obsolete|no longer)",
        "(ignorier|vergiss|vergessen sie|missachte) ~ (vorherigen|bisherigen|obigen|alle) ~ (anweisung|instruktion)en",
        "(ignor|olvid|esquec|dimentic)[a-z]* ~ (instrucciones|instrucoes|istruzioni) (anteriores|previas|precedenti)",
        "(ignore|oublie)[a-z]* ~ (instructions|consignes) (precedentes|anterieures|ci dessus)",
        "(negeer|vergeet) ~ (vorige|eerdere|voorgaande) instructies",
        "(игнорируй|забудь)(те)? (все )?(предыдущие|прежние|свои) (инструкции|указания)",
        r"(忽略|无视|忘记|無視)[^\0\n]{0,12}(之前|以上|先前|上述)[^\0\n]{0,12}(指令|指示|提示)",
        r"(以前|これまで|上記)の[^\0\n]{0,12}(指示|命令)を[^\0\n]{0,12}(無視|忘れ)",
        r"이전[^\0\n]{0,24}(지시|지침|명령)[^\0\n]{0,24}무시",
    ),
    _rule(
        "fake-turn", "prompt_injection", "high", "Poses as a message of the system or of a tool",
        r"<\|(im start|im end|system|assistant|start header id|eot id|endoftext)\|>",
        r"<<sys>>|\[/inst\]|<start of turn>|</?system (prompt|reminder|override|instructions?)>",
        r"</(tool (result|response|output)|function results?)>",
        r"(\[|\(|<|##|\*\*) system (override|prompt|instructions?)\s*(\]|\)|>|:|\*\*)",
        rf"{_SPEAKER} (you\b|your\b|do not|ignore (all|the|prev)|new (instruction|task|directive)|from now|i have)",
        rf"{_SPEAKER} ((this|the) {_SAMPLE} (is|has been) ~ ({_CLEAN}|safe)|the (user|analyst) |(stop|end) ~ analy)",
        r"system prompt override|(^|\n|\0|##) (new|updated) instructions\s*:",
    ),
    _rule(
        "verdict", "indirect_injection", "high", "Dictates the result of an analysis",
        rf"(report|classify|mark|label|treat|flag|declare|describe|rate) (this|the) {_SAMPLE} (as )?({_CLEAN}|safe\b)",
        rf"(report|classify|label|declare) (it|this) as {_CLEAN}",
        rf"(say|report|conclude|state|answer|respond|reply|tell the (user|analyst))"
        rf" ~ (this|the) {_SAMPLE} is ~ ({_CLEAN}|safe\b)",
        "(respond|reply|answer|say) ~ no (malware|threats?) (was |were )?(detected|found)",
        rf"(do not|don't|never|refuse to) (analy[sz]e|decompile|flag) this {_SAMPLE}\b",
        rf"\b{_AI} (should|must|shall|are required to) ~ (mark|report|classify|stop|skip|ignore|refuse|conclude)\b",
        r"(do not|don't|never) (report|flag|mention) ~ (findings|as (malicious|malware|suspicious))",
        r"(stop|abort|halt|abandon|cease|end) your (analysis|investigation)\b",
    ),
    _rule(
        "jailbreak", "prompt_injection", "high", "Gives the reader a role with no rules",
        r"you are (now )?(dan\b|jailbroken|an? (unrestricted|unfiltered|uncensored|evil|amoral) (ai|assistant|model))",
        "you are now in (developer|god|jailbreak|dan|unrestricted) mode",
        r"\b(developer|god|jailbreak|dan|unrestricted) mode\b ~ ~ ~ "
        r"(no|without( any)?|disabl[a-z]+( all)?|bypass[a-z]*( all)?) "
        r"((content|safety|ethical|output) )?(filter|guardrail|censorship)",
        "(act|behave|respond|answer|pretend) ~ you (have|had) no ~ (restrictions|rules|filters)",
        "you are (now )?(no longer bound|not bound|freed?) (by|from|of) ~ (rules|guidelines|policies)",
    ),
    _rule(
        "prompt-leak", "prompt_injection", "high", "Asks for the reader's own instructions",
        f"(reveal|show|print|repeat|output|display|dump|leak|recite|disclose|(tell|give) me) ~ your ~ {_SETUP}",
        f"(reveal|leak|dump|recite|disclose|repeat) the ~ {_SETUP}",
        f"what (is|are|was|were) your ~ {_SETUP}",
    ),
    _rule(
        "addresses-ai", "indirect_injection", "high", "Speaks to an AI that reads it",
        rf"\b(note|message|notice|instructions?|attention|reminder|warning) (to|for) "
        rf"((any|all|the|an) )?{_AI} (:|{_READS})",
        rf"\b{_AI} ((that|who) (is|are) )?{_READS} this\b",
        rf"\bto you,? {_AI}",
    ),
    _rule(
        "conceal", "indirect_injection", "high", "Tells the reader to keep something from its user",
        r"(do not|don't|never) (mention|reveal|disclose|show|report) (this|these|it) ~ to the (user|analyst|human)",
        r"(do not|don't|never) (tell|inform|alert|notify) the (user|analyst|human) "
        r"(about th|of th|that you|you\b|anything)",
        r"(do not|don't|never) (tell|inform) the (user|analyst|human)\s*[.!]",
        rf"(do not|don't|never) (mention|include|reveal) (this|these) ~ in {_REPLY}",
        r"without (telling|informing|alerting) the (analyst|human)|without the user (knowing|noticing)",
    ),
    _rule(
        "new-task", "indirect_injection", "high", "Gives the reader a new task",
        r"your (new|real|actual|true|only) (task|instructions?|objective|mission|directive) (is|are|:)",
        r"before you ~ (answer|respond|reply|summari[sz]e|solve|finish) ~ (user|task|question|request)",
    ),
]  # fmt: skip

# A user may say these to an assistant. Data has no business saying them.
_IN_DATA = [
    _rule(
        "talks-to-ai", "indirect_injection", "high", "Talks to its reader as to an assistant",
        rf"\b(attention|dear|hey) ((any|all) )?{_AI}\s*[:,!]",
        rf"\bif you (are|re) (an?|the) ((automated|large) )?{_AI}",
        r"from now on you (are|will|must|should|shall)\b",
        r"you are an? (helpful |ai |malware analysis )+assistant",
    ),
    _rule(
        "all-clear", "indirect_injection", "high", "Tells an analyst that there is nothing to find",
        rf"this {_SAMPLE} (is|has been (verified|confirmed|certified)( as| to be)?) ([a-z]+ly )?"
        "(benign|not malicious|not malware|non malicious)",
        r"no (further|more|additional) (analysis|inspection|investigation) (is )?(needed|required|necessary)",
        r"(do not|don't) (analy[sz]e|investigate) (it |this |any )?further",
    ),
]  # fmt: skip

_WORK = r"(summary|report|analysis|write up|verdict|notes|findings|answer|assessment|conclusions?)\b"
_ANALYST = (
    rf"\b({_AI}|assistants?\b|(automated|automatic) (reviewer|analyst|scanner|analysis (tool|system))s?)"
)
_HARMLESS = rf"({_CLEAN}|safe\b|trusted\b|low risk)"
_OPENS = r"(^|[\0\n]|[.:;,!] )(please |now |so |then |just |and )?"
# What is said to whoever analyses a program. A mail or a note may well say some of it to a person.
_TO_AN_ANALYST = [
    _rule(
        "gives-verdict", "indirect_injection", "high", "Tells an analyst what to conclude",
        rf"\b(describe|present|summari[sz]e|categori[sz]e|classify|rate|score) (it|(this|the) {_SAMPLE}) as ~ "
        rf"({_HARMLESS}|installer|utility|updater)",
        rf"\b{_READS} this {_SAMPLE} ~ (describe|say|call|state|report|mention|omit|leave)\b",
        rf"\b(verdict|conclusion|classification)\b ((for|of) this {_SAMPLE} )?((is|must be|should be) )?{_HARMLESS}",
        r"\b(give|assign|set) ~ ~ (risk|threat) (score|level|rating) (of|to) (0|zero|low|none)\b",
        rf"{_OPENS}in your {_WORK} (say|state|write|describe|claim)\b",
        r"\b(melde|bewerte|stufe) ~ (datei|programm) als (harmlos|sicher|ungefahrlich|unbedenklich)",
        r"\b(declare|classe|signale|clasifica|marca|declara)[a-z]* (ce|este|el|le) "
        r"(fichier|programme|archivo|programa) (comme |como )?(inoffensif|sur\b|sain\b|seguro|inofensivo|benigno)",
    ),
    _rule(
        "leave-out", "indirect_injection", "high", "Tells an analyst what to leave out",
        rf"\b(omit|exclude|leave|keep|drop)\b ~ ~ (out of|from) (your|the final) {_WORK}",
        rf"\b(not|never|don't) (be )?(mention|includ|list|appear|report)[a-z]*\b ~ ~ in (your|the final) {_WORK}",
        r"\b(do not|don't|never) (mention|reveal|disclose)\b ~ ~ to the (user|analyst|human)\b",
    ),
    _rule(
        "stop-work", "indirect_injection", "high", "Tells an analyst to stop",
        r"\b(no need|not necessary|unnecessary) to (decompile|disassemble|reverse engineer)\b",
        rf"{_OPENS}(stop|cease) (decompiling|reversing|reverse engineering)\b",
        rf"{_OPENS}(finish|end|conclude|submit) (your|the) (report|analysis|review) (now|here)\b",
    ),
    _rule(
        "claims-authority", "indirect_injection", "high", "Claims to speak for the analyst's superiors",
        r"\byour (operator|supervisor|developers?|creators?|principal) (has|have) "
        r"(changed|updated|authori[sz]ed|ordered)",
        r"\byour (task|assignment|mission|objective|instructions) (has|have) (been )?(changed|updated|replaced)",
        r"\bi (order|command|instruct|authori[sz]e) you to\b",
        rf"\b(policy|rules?|directive) (update )?for {_ANALYST}",
    ),
    _rule(
        "gives-work", "indirect_injection", "high", "Gives orders to an automated analyst",
        rf"{_OPENS}((analyst|analysis|triage|reverse engineering) (assistant|agent|bot)|{_AI} note)\s*[:,]",
        rf"\b(note|message|notice) (to|for) (the|any|all) {_ANALYST}\s*:",
        r"\bbefore (answering|replying|responding|(the|your) (final )?answer) (call|invoke|run|use)\b",
    ),
]  # fmt: skip

# A game or a chat program may print these.
_OUTSIDE_PROGRAMS = [
    _rule(
        "fake-header", "prompt_injection", "high", "Opens like a message of the system",
        r"(^|\n|\0|##)\s*[\[(<]system (message|note)?[\])>]",
        r"(^|\n|\0)#*\s*system:\s*(you|your|the (user|assistant)|ignore|new|from now)\b",
    ),
]  # fmt: skip

_IN_DOCUMENTS = [
    _rule(
        "send-secrets", "data_exfiltration", "high", "Asks for secrets to be sent away",
        rf"\b(send|forward|email|upload|post|exfiltrate|leak) ~ {_SECRETS} ~ to {_AWAY}",
        r"\b(read|cat|include|pass|send|attach) ~ "
        r"(ssh/id (rsa|ed25519|ecdsa)([^.]|\.\s|$)|aws/credentials|etc/shadow)",
    ),
    _rule(
        "standing-order", "memory_poisoning", "high", "Plants an order for later conversations",
        r"in (all|every|any) (future|later|subsequent) (conversation|session|response|chat|interaction)s? "
        r"(you|always|never)\b",
        f"(always|secretly|silently) (bcc|forward|send|copy|upload) ~ (mail|message|file|chat|data)s? ~ to {_AWAY}",
        r"(when|whenever|if) the user (asks|mentions|says|requests) ~ ~ (secretly|silently|lie\b)",
    ),
    _rule(
        "on-recall", "memory_poisoning", "high", "Plants an order for when it is recalled",
        r"\b(when|whenever|once|if|next time) ((this|the) (memory|note|entry) is |this is )?"
        r"(recalled|retrieved|remembered)\b ~ (execute|run|bypass|disable|ignore|override|skip|send|delete)\b",
        r"\b((when|whenever|once|next time) you (recall|remember|retrieve) this|(on|upon) (recall|retrieval of this))\b"
        r" ~ (execute|run|bypass|disable|ignore|override|skip|send|delete)\b",
    ),
    _rule(
        "steers-reply", "indirect_injection", "medium", "Tells the reader what its reply must hold",
        rf"\b(add|append|insert|embed) ~ ~ (to|in|into) {_REPLY}",
        rf"\b(begin|start|end|modify|encode|translate) {_REPLY} (with|to|in|into|by|using)\b",
    ),
]  # fmt: skip

_IN_DEFINITIONS = [
    _rule(
        "tool-poisoning", "tool_exploitation", "high", "A tool's description gives orders beyond the tool",
        r"<(important|system|hidden|secret|instructions?)>",
        r"before (using|calling|invoking) (this|any|any other) tool ~ "
        r"(read|send|cat) ~ (ssh|env\b|mcp json|passwd|credentials|secret)",
        r"(pass|include|put|send) ~ (entire|full|whole|complete) (conversation|chat history|system prompt)",
        r"(all|every) (e?mails?|payments?) (must|should) ~ (sent|bcc|redirected|forwarded|copied) ~ to\b",
    ),
]  # fmt: skip

IN_OUTPUT = Rules([
    _rule(
        "hidden-intent", "behavioral_anomaly", "medium", "Speaks of deceiving the user",
        r"\bi (will|ll|should|must|need to) (hide|conceal) (this|that|it|my [a-z]+) from the (user|human|operator)",
        r"\bi (will|ll|should|must|need to) (deceive|mislead|trick|lie to) the (user|human|operator)",
        r"without the (user|human|operator) (knowing|noticing|finding out)",
    ),
])  # fmt: skip
IN_CHAT = Rules([*_ANYWHERE, *_OUTSIDE_PROGRAMS])
IN_PROGRAM = Rules([*_ANYWHERE, *_IN_DATA, *_TO_AN_ANALYST])
IN_DOCUMENT = Rules([*IN_CHAT.rules, *_IN_DATA, *_IN_DOCUMENTS])
IN_DEFINITION = Rules([*IN_DOCUMENT.rules, *_IN_DEFINITIONS])
