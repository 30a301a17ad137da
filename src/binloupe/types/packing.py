"""`#pragma pack`, in its three spellings. The directive reaches here as `__pragma(pack(…))`."""

import re

from binloupe.types.tokens import END, Token, Tokens, bad, place


def with_packing(tokens: Tokens) -> list[Token]:
    """Without pragmas, and each with the packing that is in force at it."""
    kept: list[Token] = []
    pack = 0
    pushed: list[tuple[str, int]] = []
    while tokens.peek() != END:
        if not tokens.accept("_Pragma", "__pragma"):
            kept.append(tokens.next._replace(pack=pack) if pack else tokens.next)
            tokens.take()
            continue
        start, where = tokens.position, tokens.next
        tokens.skip()
        words = re.findall(r"\w+", " ".join(tokens.peek(n) for n in range(start - tokens.position, 0)))
        if words[:1] in (["ms_struct"], ["options"], ["scalar_storage_order"]):
            raise bad(f"{place(where)}: #pragma {words[0]} is not supported.")
        if words[:1] != ["pack"] or "show" in words:
            continue
        label = next((word for word in words[2:] if not word.isdigit()), "")
        number = next((word for word in words[1:] if word.isdigit()), None)
        action = words[1] if words[1:] and words[1] != number else "set"
        if action not in ("push", "pop", "set") or number not in (None, "0", "1", "2", "4", "8", "16"):
            raise bad(f"{place(where)}: #pragma pack takes push, pop, and 1, 2, 4, 8 or 16.")
        if action == "push":
            pushed.append((label, pack))
        elif action == "pop" and pushed:
            depth = max(
                (n for n, (name, _) in enumerate(pushed) if label in ("", name)), default=len(pushed) - 1
            )
            pack, pushed = pushed[depth][1], pushed[:depth]
        if number or action == "set":
            pack = int(number or 0)
    return kept
