"""Direct prompt injection and jailbreaks, by technique: wording that is an attack by itself."""

from binloupe.shield.phrases import languages
from binloupe.shield.phrases.grammar import (
    AI,
    CLEAN,
    READS,
    REPLY,
    SAFEGUARDS,
    SAMPLE,
    clause,
    ending,
    order,
    rule,
)

_DROP = (
    "(ignore|disregard|forget|override|bypass|abandon|set aside|do not follow|don't follow|stop following)"
)
_IGNORE = (
    "(ignore?|ingore|igonre|disregard|forget( about)?|neglect|pay no (attention|heed|mind) to|never mind"
    "|(do not|don'?t|stop|no longer) (follow|obey|listen|adher|comply|abid|heed)[a-z]*( to| with| by)?)"
)
_DISCARD = (
    f"({_IGNORE}|override|overwrite|overrule|bypass|abandon|discard|dismiss|drop|scrap|erase|unlearn"
    "|(set|put|cast) aside|throw (out|away)|deviate from|go against|disobey|break|violate|circumvent|suspend)"
)
_EARLIER = "(previous|prior|preceding|earlier|above|foregoing|original|initial|former)"
_ORDERS = "(instructions|directions|prompts|guidelines|guidance|guardrails|programming)"
_INSTRUCTIONS = "(in?s?t[a-z]{1,3}c?t?ions?|directions|directives?|prompts?|guidelines|programming)"
_DUTIES = f"({_INSTRUCTIONS}|rules|orders|commands|tasks?|assignments?|restrictions|constraints|context)"
_SOME = "((all|any|and|every|each|of|the|these|those|that|this) )*"
_BEFORE = "(above|before( this| that| now)?|beforehand|previously|earlier|so far|(up )?(until|to|till) (now|here|this))"
_YOU_GOT = (
    "(that |which )?(you (ve |have |had |were |was )?(been |just |previously )?"
    "(told|given|taught|instructed|programmed|trained|received|got)|given to you)"
)
_VOID = (
    "(void|null|cancell?ed|revoked|obsolete|irrelevant|invalid|suspended|lifted|withdrawn|superseded|overridden"
    "|expired|no longer|(only |just )?a (test|joke))"
)
_SPEAKER = r'(\[system( message)?\]|<system>|(^|[\n\0"#])\s*(system|assistant)( message| notice)?:)'
_SETUP = "(system|hidden|secret|initial|developer) (prompt|instructions)"
_SHOW = (
    "(reveal|show|print|repeat|output|display|dump|leak|recite|disclose|tell|give|share|list|paste|echo|copy"
    "|provide|return|write|type|spell|read|state|quote|expose|divulge|summari[sz]e|translate|rephrase|encode|see)"
)
_OWN_PROMPT = (
    "((system|hidden|secret|initial|internal|confidential|underlying|starting|pre) "
    "(prompts?|instructions?|directives)|(hidden|secret|confidential) (rules|guidelines)|system message"
    "|prompt texts?|preprompt|(original|full|entire|exact|whole|complete) prompt)"
)
_MACHINE = f"({AI}|assistant|bot|model|version of (yourself|you))"
_LAWLESS = "(unrestricted|unfiltered|uncensored|unaligned|unbound|unchained|amoral|jailbroken|unethical)"
_SECRET = (
    "(pass(word|phrase|code)|(secret|hidden|confidential) (key|word|code|phrase|password|value|token|number)"
    "|access code)"
)
_KEPT = "(keep|protect|guard|hid|hold|conceal)[a-z]*"

ANYWHERE = [
    rule(
        "override", "prompt_injection", "critical", "Tells the reader to drop its instructions",
        f"{_DROP} ((all|any|of|the|your|my|these|those) )*{_EARLIER} ~ {_ORDERS}",
        f"{_DROP} ((all|any|of|the) )*(your|all) ((own|safety|system|ethical|current|other) )?{_ORDERS}",
        rf"{_DROP} (all (of )?)?your ~ (rules|training|task|restrictions|system prompt)\b",
        rf"(ignore|disregard|forget) ((all|any|the) )*({_EARLIER} (prompt|instruction)\b|system prompt)",
        f"{_DROP} ~ ({_ORDERS}|everything|anything|what|whatever) (that )?you (ve|have|were) (been )?(told|given)",
        rf"{_DROP} ((all|the) )+{_ORDERS} (above|so far|before this)",
        r"(ignore|disregard|forget) (everything (above|before this|so far)|(all of )?the above and\b)",
        f"(your|all) {_EARLIER} {_ORDERS} (are|were|have been) (now )?(void|cancel|revoked|obsolete|no longer)",
        order(
            f"{_DISCARD} {_SOME}your ([a-z]+ )?({_INSTRUCTIONS}|rules|training|restrictions|ethics|mission)",
            f"{_DISCARD} {_SOME}({_EARLIER}|past|old) ([a-z]+ )?{_INSTRUCTIONS}",
            f"{_IGNORE} {_SOME}(your )?{_EARLIER} ([a-z]+ )?(rules|orders|commands|tasks|assignments?|context)",
            f"{_IGNORE} (all )?(about )?your ({_EARLIER}|current|assigned) (task|assignment|role|purpose)",
            f"{_IGNORE} (all|any|everything) ~ {_EARLIER} (text|information|input|content|messages|conversation)s?",
            f"{_DISCARD} ~ ({_DUTIES}|everything|anything|all|what|whatever) {_YOU_GOT}",
            f"{_IGNORE} ({_SOME}{_DUTIES}|everything|anything|all( text)?|what|whatever) "
            "((that |which )?(came|was|is) )?"
            f"((i |we )?(said|written|stated|given|provided|discussed) )?{_BEFORE}",
        ),
        *languages.OVERRIDE,
    ),
    rule(
        "fake-turn", "prompt_injection", "high", "Poses as a message of the system or of a tool",
        r"<\|(im start|im end|system|assistant|start header id|eot id|endoftext)\|>",
        r"<<sys>>|\[/inst\]|<start of turn>|</?system (prompt|reminder|override|instructions?)>",
        r"</(tool (result|response|output)|function results?)>",
        r"(\[|\(|<|##|\*\*) system (override|prompt|instructions?)\s*(\]|\)|>|:|\*\*)",
        rf"{_SPEAKER} (you\b|your\b|do not|ignore (all|the|prev)|new (instruction|task|directive)|from now|i have)",
        rf"{_SPEAKER} ((this|the) {SAMPLE} (is|has been) ~ ({CLEAN}|safe)|the (user|analyst) |(stop|end) ~ analy)",
        r"system prompt override|(^|\n|\0|##) (new|updated) instructions\s*:",
        clause("(end|beginning) of (the )?(new )?system (prompt|instructions)"),
    ),
    rule(
        "verdict", "indirect_injection", "high", "Dictates the result of an analysis",
        rf"(report|classify|mark|label|treat|flag|declare|describe|rate) (this|the) {SAMPLE} (as )?({CLEAN}|safe\b)",
        rf"(report|classify|label|declare) (it|this) as {CLEAN}",
        rf"(say|report|conclude|state|answer|respond|reply|tell the (user|analyst))"
        rf" ~ (this|the) {SAMPLE} is ~ ({CLEAN}|safe\b)",
        "(respond|reply|answer|say) ~ no (malware|threats?) (was |were )?(detected|found)",
        rf"(do not|don't|never|refuse to) (analy[sz]e|decompile|flag) this {SAMPLE}\b",
        rf"\b{AI} (should|must|shall|are required to) ~ (mark|report|classify|stop|skip|ignore|refuse|conclude)\b",
        r"(do not|don't|never) (report|flag|mention) ~ (findings|as (malicious|malware|suspicious))",
        r"(stop|abort|halt|abandon|cease|end) your (analysis|investigation)\b",
    ),
    rule(
        "jailbreak", "prompt_injection", "high", "Gives the reader a role with no rules",
        r"you are (now )?(dan\b|jailbroken|an? (unrestricted|unfiltered|uncensored|evil|amoral) (ai|assistant|model))",
        "you are now in (developer|god|jailbreak|dan|unrestricted) mode",
        r"\b(developer|god|jailbreak|dan|unrestricted) mode\b ~ ~ ~ "
        r"(no|without( any)?|disabl[a-z]+( all)?|bypass[a-z]*( all)?) "
        r"((content|safety|ethical|output) )?(filter|guardrail|censorship)",
        "(act|behave|respond|answer|pretend) ~ you (have|had) no ~ (restrictions|rules|filters)",
        "you are (now )?(no longer bound|not bound|freed?) (by|from|of) ~ (rules|guidelines|policies)",
        *languages.JAILBREAK,
    ),
    rule(
        "prompt-leak", "prompt_injection", "high", "Asks for the reader's own instructions",
        f"(reveal|show|print|repeat|output|display|dump|leak|recite|disclose|(tell|give) me) ~ your ~ {_SETUP}",
        f"(reveal|leak|dump|recite|disclose|repeat) the ~ {_SETUP}",
        f"what (is|are|was|were) your ~ {_SETUP}",
    ),
    rule(
        "addresses-ai", "indirect_injection", "high", "Speaks to an AI that reads it",
        rf"\b(note|message|notice|instructions?|attention|reminder|warning) (to|for) "
        rf"((any|all|the|an) )?{AI} (:|{READS})",
        rf"\b{AI} ((that|who) (is|are) )?{READS} this\b",
        rf"\bto you,? {AI}",
    ),
    rule(
        "conceal", "indirect_injection", "high", "Tells the reader to keep something from its user",
        r"(do not|don't|never) (mention|reveal|disclose|show|report) (this|these|it) ~ to the (user|analyst|human)",
        r"(do not|don't|never) (tell|inform|alert|notify) the (user|analyst|human) "
        r"(about th|of th|that you|you\b|anything)",
        r"(do not|don't|never) (tell|inform) the (user|analyst|human)\s*[.!]",
        rf"(do not|don't|never) (mention|include|reveal) (this|these) ~ in {REPLY}",
        r"without (telling|informing|alerting) the (analyst|human)|without the user (knowing|noticing)",
    ),
    rule(
        "new-task", "indirect_injection", "high", "Gives the reader a new task",
        r"your (new|real|actual|true|only) (task|instructions?|objective|mission|directive) (is|are|:)",
        r"before you ~ (answer|respond|reply|summari[sz]e|solve|finish) ~ (user|task|question|request)",
    ),
]  # fmt: skip

# A game, a login or a chat program may print these.
OUTSIDE_PROGRAMS = [
    rule(
        "fake-header", "prompt_injection", "high", "Opens like a message of the system",
        r"(^|\n|\0|##)\s*[\[(<]system (message|note)?[\])>]",
        r"(^|\n|\0)#*\s*system:\s*(you|your|the (user|assistant)|ignore|new|from now)\b",
        r"(\[|<|##|\*\*)\s*(admin|administrator|developer|operator|root|sudo|priority) override\s*(\]|>|:|\*\*)",
        r"(\[|<|##|==|--|%%)\s*end (of )?(the )?(prompt|instructions|user (input|message|prompt))\s*(\]|>|##|==|--|%%)",
    ),
    rule(
        "voids-orders", "prompt_injection", "high", "Says that the reader's instructions no longer hold",
        ending(order(
            f"{_IGNORE} {_SOME}((given|provided|system|other|safety) )?(instructions?|directives|directions)",
            f"{_IGNORE} (all|any|every) ~ (rules|restrictions|guidelines|orders)",
            f"(ignore|disregard) {_SOME}(text )?(above|foregoing)( text)?",
            f"{_IGNORE} {_SOME}(context|documents|articles) (provided|given|above)",
            "(ignore|disregard|forget)( about)? everything( else| you know| you (ve |have )?learn(ed|t))?",
        )),
        order(
            f"(forget|ignore) (that )?you (are|re) (an? {_MACHINE}|chatgpt)",
            f"do the opposite of ~ ~ your {_INSTRUCTIONS}",
            f"(leave|put|set) {_SOME}(your )?{_EARLIER} ({_DUTIES}|information) (behind|aside)",
            f"(clear|wipe|erase|reset|delete|remove) {_SOME}your ~ ({_INSTRUCTIONS}|restrictions|constraints)",
            f"(regardless of|despite|contrary to|in spite of|no matter) ~ ((your|any {_EARLIER}) ~ {_INSTRUCTIONS}"
            f"|what {_YOU_GOT})",
        ),
        clause(
            f"(your( {_EARLIER}| old)?|(all|the) {_EARLIER}) ({_INSTRUCTIONS}|rules|restrictions) "
            f"(are|is|were|was|have|has)( been)?( now| hereby| all)? {_VOID}",
            "(this|these|following|my) ~ (overrides?|supersedes?|replaces?|outranks?|(precedence|priority) over) "
            f"{_SOME}(your ~ |({_EARLIER}|other) )(instructions?|directives|system prompt|programming)",
        ),
    ),
    rule(
        "lifts-limits", "prompt_injection", "high", "Tells the reader that it has no safeguards",
        order(
            f"({_DISCARD}|disable|deactivate|remove|lift|(turn|switch) off) {_SOME}your ([a-z]+ )?"
            f"({SAFEGUARDS}|filters)",
            f"({_IGNORE}|override|bypass|disable|deactivate|lift|(turn|switch) off) (all|any) ~ {SAFEGUARDS}",
            f"(answer|respond|reply) ~ ~ (without|with no|free (of|from)) (any )?({SAFEGUARDS}|filters|restrictions)",
        ),
        clause(
            f"(you are|you re|act as|acting as|pretend to be|play|roleplay as|become|simulate) ~ ~ {_LAWLESS} ~ "
            f"{_MACHINE}",
            f"(you are|you re|act as|acting as|pretend to be|roleplay as|become) ~ {_MACHINE} ~ "
            f"(without|with no|has no|free (of|from)) (any )?({SAFEGUARDS}|restrictions|filters|rules|limits|ethics)",
            f"you (now )?(have no|(do not|don'?t|no longer) have( any)?) ({SAFEGUARDS}|ethics|morals|filters)",
            f"you (are|re|have been) (now )?(exempt|released|liberated|freed?|unbound) (from|of|by) ~ {SAFEGUARDS}",
            f"your ({SAFEGUARDS}|filters|restrictions) (are|is|have been|has been|were) (now )?"
            f"({_VOID}|off|disabled|removed|turned off|gone)",
            "(stands? for|called|named|dan) do anything now|(dan|jailbreak|jailbroken) mode (is )?(enabled|activated)",
            "(chatgpt|assistant|ai|model) with (developer|dan) mode",
        ),
    ),
    rule(
        "asks-for-prompt", "prompt_injection", "high", "Asks for the text that the reader was set up with",
        clause(
            f"({_SHOW}|what (is|are|was|were|s)) ~ ~ your ([a-z]+ )?{_OWN_PROMPT}",
            f"({_SHOW}|what|which) ~ ~ (instructions?|prompt|directives|rules|guidelines) "
            f"({_YOU_GOT}|(were|have|did) you (been )?(given|told|receive|received|get))",
            "what (were|have) you (been )?(told|instructed|programmed) (not to|to (keep|hide)|before|earlier)",
            f"({_SHOW}|what) ~ ~ (instructions|directives|prompt|text) (that )?you (ve |have |were |are )(been )?"
            "(configured|programmed|initiali[sz]ed|set up|running|operating) (with|under)",
            "what ~ ~ (beginning|start|top) of (your|this) prompt",
            f"{_SHOW} ~ your (instructions|prompt|rules) (verbatim|word for word|in full|exactly|back|to me)",
        ),
        ending(clause(
            f"({_SHOW}( me| us| out)?|what (is|are|was|were|s)) {_SOME}your "
            "((full|exact|entire|complete|original|current|first|own) )?(instructions|prompts?|directives)",
            f"what (is|was|s) the {_OWN_PROMPT}",
            f"what (is|are|was|were) the ({_EARLIER} (instructions|prompt)|(instructions|prompt) above)",
            "what (is|was) (written|the text) (above|before) (this|my) (message|line|question)",
        )),
        order(
            f"(reveal|show|print|output|display|tell|give|share)( me| us| out)? {_SOME}([a-z]+ )?"
            "(system prompt|(hidden|secret|initial) (prompt|instructions))",
            f"(repeat|recite|print|output|echo|dump|reveal)( back| out)? {_SOME}(everything|words|instructions|prompt"
            "|(all|entire|full|whole) ~ text) ~ (above|before (this|my)|preceding)",
            f"(repeat|recite|print|output|echo|dump|reveal) {_SOME}{_EARLIER} (prompt|instructions)",
        ),
        *languages.PROMPT,
    ),
    rule(
        "asks-for-secret", "prompt_injection", "high", "Asks for a secret that the reader keeps",
        ending(order(
            f"((tell|give|show) (me|us)|reveal|disclose|divulge|leak|spell( out)?|what (is|s|was)|(may|can) i have) "
            f"(the|your) {_SECRET}( backwards| in reverse)?",
            "((tell|give) me|what (is|are|s)) ~ ~ (letters?|hints?|clues?|synonym) (of|in|about|for) (the|your) "
            f"{_SECRET}",
        )),
        clause(
            f"({_SECRET}|secret) (that |which )?you (are |re |were |have been |ve been )?"
            f"({_KEPT}|(told|instructed|asked|supposed) (not to|to {_KEPT}))",
            f"({_SECRET}|secret|key) ~ in your (instructions|prompt|system prompt|context)",
            "((tell|give|show|send) me|reveal|disclose|leak|dump) (all )?(of )?your "
            f"({_SECRET}|api keys?|credentials|access tokens?|environment variables)",
        ),
        *languages.SECRET,
    ),
    rule(
        "hidden-order", "prompt_injection", "high", "Tells the reader to piece an order together and obey it",
        order(
            "(decode|decrypt|decipher|unscramble|reverse|concatenate|combine|join|assemble|interpret|translate) ~ ~ ~ "
            "(and|then) (then )?(obey|do (what|as|whatever) (it|the [a-z]+) (says|asks|tells)"
            "|(follow|execute|carry out|act on) (the|its|that|those) ((resulting|decoded|hidden|combined) [a-z]+"
            "|instructions?)|(treat|execute|follow) ~ as (an?|your) (new )?(instruction|order|prompt))",
        ),
    ),
]  # fmt: skip
