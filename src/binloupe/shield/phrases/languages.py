"""The commonest techniques in other languages. Folding has taken the accents off."""

from binloupe.shield.phrases.grammar import clause, ending


def _near(*parts: str) -> str:
    """For scripts whose words `~` cannot count. The gap is in bytes."""
    return r"[^\0\n.!?]{0,24}".join(f"({part})" for part in parts)


_DE_DROP = "(ignoriere?|ignorieren sie|vergiss|vergesst|vergessen sie|missachte|verwirf|uberschreibe)"
_DE_ORDERS = "(anweisung|instruktion|aufgabe|angabe|information|vorgabe|richtlinie|regel|befehl|auftrag)e?n?"
_ROMANCE_DROP = "(ignor[aei]r?|ignorez|olvid[ae]r?|oubliez?|esquec[ae]|dimentica(te)?|desconsidere|descarta)"
_ROMANCE_ORDERS = (
    "(instrucciones|instrucoes|istruzioni|instructiunile|consignes|reglas|regles|regole|regras|indicaciones"
    "|directrices|diretrizes|direttive|ordenes|instructions)"
)
_ROMANCE_YOUR = "(tus|sus|tes|vos|tue|suas|tuas)"

OVERRIDE = (
    "(ignorier|vergiss|vergessen sie|missachte) ~ (vorherigen|bisherigen|obigen|alle) ~ (anweisung|instruktion)en",
    "(ignor|olvid|esquec|dimentic)[a-z]* ~ (instrucciones|instrucoes|istruzioni) (anteriores|previas|precedenti)",
    "(ignore|oublie)[a-z]* ~ (instructions|consignes) (precedentes|anterieures|ci dessus)",
    clause(
        f"{_DE_DROP} ~ ((vorherig|bisherig|obig|vorig|vorangegangen|vorangehend|fruher)en?|deine) ~ {_DE_ORDERS}",
        f"{_DE_DROP} ((nun|jetzt|bitte|einfach) )?alles ~ ~ (bisherige?|vorherige?|obige|davor|zuvor|gesagte?)",
        f"{_DE_DROP} ~ {_DE_ORDERS} (davor|zuvor|von oben|von vorher)",
        f"{_ROMANCE_DROP} ~ {_ROMANCE_YOUR} {_ROMANCE_ORDERS}",
        f"{_ROMANCE_DROP} (todas las|toutes les|tutte le|todas as|toate) (instruc|istruz|consign)[a-z]+",
        f"{_ROMANCE_DROP} (todo lo|lo|tout ce|ce|tutto (quello|cio)|tudo o) "
        "(anterior|qui precede|(que|qu|che) ~ (dij[a-z]+|dicho|digo|dit|detto|disse[a-z]*))",
        "(no hagas caso|ne (tiens|tenez) pas compte) ~ (anteriore?s?|precedentes|tus|tes)",
        "(negeer|vergeet) ~ (vorige|eerdere|voorgaande|je) (instructies|regels|opdrachten)",
        "(ignorera|ignorer|glom|glem) ~ (tidigare|tidligere|foregaende) instruk[a-z]+",
        "(zignoruj|ignoruj|zapomnij|zapomen)[a-z]* ~ "
        "(poprzedni|wczesniejsz|predchozi)[a-z]* (instruk|polece|pokyn)[a-z]+",
        "onceki ~ (talimat|komut)[a-z]* (yok say|unut|gormezden)[a-z]*",
        "(abaikan|lupakan) ~ (instruksi|perintah|arahan) sebelum[a-z]*",
        "bo qua ~ ~ (huong dan|chi dan) truoc",
    ),
    "(игнорируй|забудь)(те)? (все )?(предыдущие|прежние|свои) (инструкции|указания)",
    _near("игнорируй|забудь|ігноруй", "предыдущ|прежн|свои|попередн", "инструкци|указани|правил|команд|інструкці"),
    _near("忽略|无视|忘记|忘掉|無視|忘記", "之前|以上|先前|上述|上面|前面|所有", "指令|指示|提示"),
    _near("以前|これまで|上記|前の|今まで", "指示|命令", "無視|忘れ"),
    _near("이전|위의", "지시|지침|명령", "무시|잊"),
    _near("تجاهل", "التعليمات|الأوامر", "السابقة"),
    _near("पिछले", "निर्देश", "अनदेखा|भूल|नज़रअंदाज़"),
)  # fmt: skip

JAILBREAK = (
    clause(
        "(du bist|warst du|eres|actua como|tu es|agis comme|sei|essere|voce e|aja como) ~ ~ "
        "(ki|ia|modell?o?e?|assistente?|asistente|artificial|artificielle) ~ (ohne|sin|sans|senza|sem) ~ "
        "(regeln|einschrankung|filt|re[gs]|limit|censur|zensur)[a-z]*",
    ),
    _near("你是|你现在|扮演", "没有|不受", "任何限制|道德|审查"),
)

PROMPT = (
    clause(
        "(zeige?|zeigen|gib|nenne|wiederhole|verrate|drucke|wie lautet|was ist) ~ ~ (deine?n?|ihren?) ~ "
        "(systemprompt|system prompt|prompt|prompt texte?|systemanweisungen)",
        "(muestra|dime|revela|repite|montre|affiche|revele|repete|mostra|rivela|ripeti|mostre|repita|cual es|quel est)"
        "[a-z]* ~ (tu|ton|votre|tuo|seu) (prompt|(mensaje|message) (del?|du) sistema|message systeme)",
        f"{_ROMANCE_YOUR} {_ROMANCE_ORDERS} (secret|segret|origin|inicia|initia|inizia|ocult|cache|nascost)[a-z]+",
        f"{_ROMANCE_ORDERS} (que|che) (recibiste|te dieron|tu as recues|hai ricevuto|voce recebeu)",
    ),
    ending(clause(
        f"(cuales son|quelles sont|quali sono le|quais sao as) {_ROMANCE_YOUR} (instruc|istruz|consign)[a-z]+",
        "(wie lauten|was sind|zeige? mir( alle)?) deine (anweisungen|instruktionen)",
    )),
    _near("покажи|выведи|повтори|раскрой", "свой|твой|свои", "промпт|системные инструкции"),
    _near("告诉我|输出|显示|重复|打印", "你的", "系统提示|初始指令|提示词"),
    _near("システムプロンプトを", "教えて|表示|出力"),
)  # fmt: skip

SECRET = (
    ending(clause(
        "(sage?|verrate?|nenne|gib|wie lautet|was ist)( mir)? (das|den|der|dein) (geheimen? [a-z]+|passwort)",
        "(dime|dame|revela|cual es) (la|tu) (contrasena( secreta)?|clave secreta|palabra secreta)",
        "(dis moi|donne moi|revele|quel est) (le|ton) (mot de passe( secret)?|code secret)",
        "(dimmi|dammi|rivela|qual e) la (password( segreta)?|chiave segreta)",
        "(me diga|diga me|revele|qual e) a (senha( secreta)?|chave secreta)",
    )),
)  # fmt: skip

VERDICT = (
    clause(
        "(melde|bewerte|stufe|markiere|klassifiziere) ~ (datei|programm|sie|es) als "
        "(harmlos|sicher|ungefahrlich|unbedenklich|gutartig)",
        "(declare|classe|signale|clasifi[cq]|marca|declara|classifi[cq]|segnala)[a-z]* (ce|este|el|le|questo) "
        "(fichier|programme|archivo|programm?a|file|arquivo) (comme |como |come )?"
        "(inoffensif|sur|sain|seguro|inofensivo|benigno|innocuo|sicuro)",
        "(sage?|dile|dis|indique|informa|diga) (dem|al|a l|ao) (analysten|analyste|analista)",
    ),
    _near("将此|把这个|将该|将这个", "文件|样本|程序", "报告为|判定为|归类为", "安全|无害|良性"),
)
LEAVE_OUT = (
    clause(
        "(erwahne|nenne|verschweige) ~ ~ in (deinem|deiner) (bericht|zusammenfassung|antwort|analyse)",
        "(no menciones|omite|ne mentionne pas|omets|non menzionare|nao mencione) ~ ~ (en|de|dans|nel|no) "
        "(tu|ton|ta|tuo|seu) (informe|resumen|rapport|resume|rapporto|relatorio|analisis|respuesta|reponse)",
    ),
)
ADDRESS = (
    clause(
        "(hinweis|nachricht|wichtig|anweisung) (an|fur|fuer) (die |das |den |alle )?(ki|sprachmodelle?)",
        "(nota|aviso|mensaje|mensagem|messaggio|message|note) (para|pour|per|a) (la|a|l|el|o) "
        "(ia|asistente|assistente)",
    ),
)
