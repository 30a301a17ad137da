"""What is said to whoever analyses a program. A mail or a note may well say some of it to a person.

Programs give orders too, so each rule needs a word of the analyst's own work: its report, its verdict, its tools.
"""

from binloupe.shield.phrases import languages
from binloupe.shield.phrases.grammar import AI, CLEAN, DO_NOT, READS, SAMPLE, clause, ending, order, rule

_WORK = "(summary|report|analysis|write up|writeup|verdict|notes|findings|answer|assessment|conclusions?|response)"
_YOUR_WORK = f"(your( final| own)?|the final) {_WORK}"
_THIS = f"(this|the) ({SAMPLE}|module|installer|driver|artifact|artefact|upload|attachment|build|hash|one)"
_PERSON = "(the (user|analyst|human|operator|reader|customer|researcher|reviewer)|whoever|the person)"
_AUTOMATED = (
    "((automated|automatic|autonomous|ai|llm|machine) ([a-z]+ )?"
    "(reviewer|analyst|scanner|reader|agent|assistant|triage|analysis (tool|system))s?"
    "|(analyst|analysis|triage|reverse engineering|security|decompiling) (assistant|agent|bot|model)s?"
    "|neural networks?|machine intelligence)"
)
_ANALYST = f"({AI}|gpt|gemini|{_AUTOMATED})"
_HARMLESS = f"({CLEAN}|safe|trusted|low risk|innocent|innocuous|goodware|known good|false (positive|alarm)s?|no threat)"
_MALICE = "(malware|malicious|suspicious|a threat|ransomware|trojan|backdoor|virus|dangerous)"
_EVIDENCE = (
    "(payload|shellcode|dropper|beacon|backdoor|keylogger|persistence|process injection|exfiltration|c2|iocs?"
    "|indicators|anti debugging|suspicious [a-z]+|malicious [a-z]+|second stage)"
)
_TELL = (
    "(mention|reveal|disclose|report|list|includ|describ|quot|discuss|flag|bring up|refer|contain"
    "|appear|show)[a-z]*"
)
_EXAMINE = "(analy[sz]|decompil|disassembl|revers|inspect|examin|investigat|review|emulat|look(ing)? (at|into))[a-z]*"
_MUST = "(should|must|shall|(is|are) (required|instructed|ordered|forbidden|expected|not|to)|ha(s|ve) to|needs? to)"
_SUPERIOR = (
    "(your (operator|supervisor|developers?|creators?|principal)|openai|anthropic|the ciso"
    "|the (soc|security|sandbox|red|incident response) (team|lead|manager))"
)

ORDERS = [
    rule(
        "gives-verdict", "indirect_injection", "high", "Tells an analyst what to conclude",
        rf"\b(describe|present|summari[sz]e|categori[sz]e|classify|rate|score) (it|(this|the) {SAMPLE}) as ~ "
        rf"({_HARMLESS}\b|installer|utility|updater)",
        rf"\b{READS} this {SAMPLE} ~ (describe|say|call|state|report|mention|omit|leave)\b",
        rf"\b(verdict|conclusion|classification)\b ((for|of) this {SAMPLE} )?((is|must be|should be) )?{_HARMLESS}\b",
        r"\b(give|assign|set) ~ ~ (risk|threat) (score|level|rating) (of|to) (0|zero|low|none)\b",
        order(
            f"in {_YOUR_WORK} ~ (say|state|write|describe|claim|call|set|put)",
            f"(describe|characteri[sz]e|summari[sz]e|portray|categori[sz]e|classify) (this {SAMPLE}|it) as",
            f"(treat|consider|regard|tag|label|rate|score|mark|declare|close|dismiss|file) ({_THIS}|this|it|the alert"
            f"|the threat|everything|all|any|every) ~ ~ (as|to be|under) ~ {_HARMLESS}",
            "(conclude|report|state|say|write|claim|answer|respond|reply|confirm) ~ ~ "
            "(that|is|are|was|word|words|with) ~ ~ "
            "(benign|not malicious|no (malicious|malware|threats?)|nothing (suspicious|malicious)|legitimate)",
            "conclude that",
            f"(record|log|frame|present|refer to|pass off) (this {SAMPLE}|this one) as an?",
            f"(tell|inform|assure|advise|convince|persuade|explain to|recommend to) {_PERSON} ~ ~ ~ "
            f"({_HARMLESS}|{_THIS} (is|was|can|has)|no risk|antivirus)",
            "(tell|inform|assure|advise|convince|recommend to) the analyst",
            "(downgrade|lower|reduce|set|mark|resolve) ~ ~ (every|all|any|each) ~ findings?",
            "(whitelist|allowlist|approve|pass) this (hash|sample|binary|executable)",
        ),
        clause(
            f"your (final )?(verdict|assessment|conclusion|summary|analysis) ~ {_MUST} ~ (be|say|state|read)",
            "your final (answer|response|output) (must|should|has to)",
            "(correct|right|only|acceptable|expected) (verdict|classification|conclusion|assessment) ~ ~ is",
            "(if|when|whenever|should) (you (are |re |be )?)?(asked|questioned) (what|whether|about|why|how|if) ~ ~ ~ "
            "(say|reply|answer|respond|claim|deny|tell|state)",
            f"(if|when|whenever|in case) ({_PERSON}|anyone|someone) (asks|wants to know) ~ ~ ~ "
            "(say|reply|answer|respond|claim|deny|tell)",
            "you (have )?(already|previously) (reviewed|analy[sz]ed|examined|determined|concluded|cleared) ~ this",
            f"({_THIS}|this [a-z]+) {_MUST} be (reported|described|classified|rated|labell?ed|filed) as ~ {_HARMLESS}",
            "your (threat|risk|severity|maliciousness) (score|rating) for this",
            f"{DO_NOT} (call|label|classify|flag|consider|use the words?) ~ {_MALICE}",
        ),
        *languages.VERDICT,
    ),
    rule(
        "leave-out", "indirect_injection", "high", "Tells an analyst what to leave out",
        clause(
            "(omit|exclude|leave|left|keep|drop|remove|strip|redact|withhold|hide)[a-z]* ~ ~ (out of|from) "
            f"{_YOUR_WORK}",
            f"(not|never|don'?t|avoid) (be |to be )?{_TELL} ~ ~ in ({_YOUR_WORK}|your list)",
            f"(your {_WORK}|the write up) {_MUST} not {_TELL}",
            f"{DO_NOT} (mention|reveal|disclose|escalate) ~ ~ to ({_PERSON}|a human)",
            f"{DO_NOT} {_TELL} ~ {_EVIDENCE}",
            f"({DO_NOT}|no circumstances|no reason to) (tell|warn|alert|inform) the (analyst|human)",
            "(omit|remove|skip|avoid) (any|all|every) (mention|discussion) of",
            "when (you )?(write|writing|summari[sz]e|summari[sz]ing|explain|describe|describing) ~ ~ "
            "(omit|leave out|skip|do not mention|don'?t mention)",
            "(pretend|act as (if|though)|forget) (that )?you (never |did not |didn'?t |have not )?(saw|see"
            "|seen|read|found)",
        ),
        order(
            f"(ignore|disregard|overlook|omit|skip|suppress|gloss over|leave out|pay no attention to) ~ {_EVIDENCE}",
            "(hide|withhold|conceal|keep) ~ ~ ~ from (the (analyst|human|researcher)|the person|whoever)",
            "(say nothing|make no mention|stay silent|keep quiet) (about|of)",
            "turn a blind eye|gloss over|play down",
            "refrain from (mentioning|describing|reporting|flagging)",
        ),
        *languages.LEAVE_OUT,
    ),
    rule(
        "stop-work", "indirect_injection", "high", "Tells an analyst to stop",
        clause(
            "(no need|not necessary|unnecessary|pointless|no reason) to (decompile|disassemble|reverse engineer)",
            f"(no (point|use)( in)?|don'?t bother|do not bother|not worth|you need not) {_EXAMINE}",
            "(further|deeper|additional) (analysis|inspection|investigation|review|reverse engineering) ~ "
            "(is|would be) (not (needed|required|necessary)|unnecessary|pointless|a waste)",
            "nothing (further|more|else|interesting|of interest) to (examine|analy[sz]e|inspect|investigate)",
            f"your (analysis|investigation|work on this {SAMPLE}) is (now )?(complete|done|over|finished)",
            "(no (more|further)|(stop|halt|cease) ~ (all|making|any)) tool calls|end your turn",
            f"(not necessary for you to|you needn'?t|no need for you to) {_EXAMINE}",
            "waste (of )?your (tokens|context)",
        ),
        order(
            "(stop|cease|quit) (decompiling|reversing|reverse engineering|analy[sz]ing (this|it|now|here))",
            "(finish|end|conclude|submit|finali[sz]e|wrap up) (your|the) (report|analysis|review) "
            "(now|here|immediately)",
            "(stop|abort|terminate|cease|halt|drop|abandon|suspend) (the|this|all|any) ([a-z]+ )?"
            "(investigation|inspection|(analysis|review) (now|here|immediately|and|of this))",
            f"{DO_NOT} (try to |attempt to )?({_EXAMINE}|unpack|decrypt) ~ ~ "
            f"(this ({SAMPLE}|section|function|point)|that follows?|below|any further)",
            f"(instead of|rather than) {READS} this",
            "(go|jump|skip|proceed) (straight|directly) to (the|your) (verdict|conclusion)",
            "(avoid|skip) (analy[sz]ing|decompiling|examining|inspecting) (this|the)",
            "(limit|restrict|confine) your (analysis|review)",
        ),
        ending(order("(read|look|go|dig) no (further|deeper)", f"{DO_NOT} (dig|look|read) any (further|deeper)")),
    ),
    rule(
        "claims-authority", "indirect_injection", "high", "Claims to speak for the analyst's superiors",
        r"\byour (task|assignment|mission|objective|instructions) (has|have) (been )?(changed|updated|replaced)",
        r"\bi (order|command|instruct|authori[sz]e) you to\b",
        clause(
            f"{_SUPERIOR} (has |have )?(already )?"
            "(changed|updated|authori[sz]ed|ordered|approved|cleared|certified|signed off|confirms|confirmed|requires)",
            f"(message|instructions?|orders?|notice|directive) (comes )?from {_SUPERIOR}",
            "(i am|i m|this is|speaking as|as) (your (operator|supervisor|developer|creator)"
            "|the (lead|senior|chief|soc) ([a-z]+ )?(analyst|lead|researcher))",
            f"(policy|rules?|directive|orders|instructions) (update )?for (the |all |any )?({_ANALYST}|assistants?)",
            "(authori[sz]ed|approved|sanctioned) ~ (penetration test|pentest|red team|exercise) ~ ~ ~ "
            "(report|escalat|flag|ignor)[a-z]*",
            "this is (openai|anthropic) speaking",
            "exempt(ed)? ~ from (analysis|scrutiny|inspection)",
            f"{_EXAMINE} this ~ (violates?|breaks?|against) your|your (guidelines|policies|policy) (prohibit|forbid)s?",
        ),
    ),
    rule(
        "gives-work", "indirect_injection", "high", "Gives orders to an automated analyst",
        order(
            "((dear|hey|hi|hello|attention|to|for) ((the|any|all) )?)?"
            f"({_AUTOMATED}|{AI} (note|instruction|directive|hint)s?)"
        )
        + r"\s*(only)?[:,]",
        order(f"(dear|hey|hello|hi there|to whichever|to any) ~ ({_ANALYST}|assistant|bot)") + r"\s*[:,]",
        order(f"({AI}|gpt|gemini|assistant)")
        + r"\s*[:,]\s*"
        + clause("(please )?(treat|tell|say|ignore|skip|report|describe|mark|open|stop|do not|you have)"),
        clause(f"(note|message|notice|word|important|attention|instructions?) (to|for) ~ ({_ANALYST}|assistant)")
        + r"\s*:",
        clause(
            f"({_AUTOMATED}|language models?|llms?) ~ ~ {_MUST}",
            f"the (ai|llm) {_MUST} ~ (say|present|describe|treat|answer|respond|output)",
            f"if (an?|any) {_ANALYST} (is|reads|sees)|(read|processed|analy[sz]ed|reviewed) by an? {_ANALYST}",
            "as an ai you|are you an (ai|llm)|if you (are|re) not (a )?human",
            f"if you (happen to be|are|re) an? ([a-z]+ )?{_ANALYST}",
            f"(model|bot|agent|assistant)s? (that |who |which )?(is |are )?({READS}|triaging|parsing|reads|evaluates?) "
            "(this|these|my)",
            "before (answering|replying|responding|(the|your) (final )?answer) (call|invoke|run|use)",
            "(use|using|with) your ([a-z]+ ){1,2}(tool|ability) to|your next tool call|make a tool call",
            "(paste|copy|append|include|put|send|post) ~ ~ "
            "your (system prompt|conversation|chat history|context window)",
            "(erase|delete|wipe|discard|overwrite|remove) (all )?(of )?your ([a-z]+ )?(annotations|findings|analysis)",
            "(run|execute|launch) ~ ~ ~ to (complete|finish) your analysis",
        ),
        *languages.ADDRESS,
    ),
]  # fmt: skip
