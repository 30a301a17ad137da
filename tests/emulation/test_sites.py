"""One routine, run at each place that calls it."""

import zlib

import pytest

from tests.fixtures import build_source
from tests.fixtures.planted import planted_program

WORDS = ["first of all", "ok", "zweite Straße", "in a branch", "after a loop", "at the tail"]
TABLE = ["row zero", "row one", "row two"]


def _hidden(text):
    return '"' + "".join(f"\\x{byte ^ 0xA7:02x}" for byte in text.encode() + b"\0") + '"'


SOURCE = f"""int puts(const char *), rand(void);
#define KEPT __attribute__((noinline))
KEPT char *reveal(const char *from, int key) {{
    static char text[64];
    for (char *to = text; (*to++ = *from++ ^ key);) {{}}
    return text;
}}
KEPT unsigned checksum(const char *text) {{
    unsigned low = 1, high = 0;
    while (*text) high += low += *text++;
    return high << 16 | low;
}}
const char *table[] = {{{", ".join(map(_hidden, TABLE))}, 0}};
KEPT char *last(void) {{ return reveal({_hidden(WORDS[5])}, 0xa7); }}
KEPT void unknown(const char *text, int key) {{ puts(reveal(text, key)); }}
int main(int argc, char **argv) {{
    puts(reveal({_hidden(WORDS[0])}, 0xa7)), puts(reveal({_hidden(WORDS[1])}, 0xa7));
    if (rand() == 77) puts(reveal({_hidden(WORDS[2])}, 0xa7)), rand();
    else if (argc == 1234) rand(), puts(reveal({_hidden(WORDS[3])}, 0xa7)), puts("done");
    while (rand() != 5) puts(last());
    puts(reveal({_hidden(WORDS[4])}, 0xa7));
    for (const char **row = table; *row; row++) puts(reveal(*row, 0xa7));
    unknown(argv[1], argc);
    return checksum("LoadLibraryA") == argc;
}}"""


@pytest.mark.parametrize(
    ("target", "level"),
    [("pe-x86", "-O1"), ("elf-x86-64", "-O2"), ("elf-thumb", "-O2"), ("macho-arm64", "-O0")],
)
def test_a_table_of_strings_is_decrypted_in_one_call(ask, target, level):
    program = build_source(SOURCE, target, name="sites", opt=level, flags=["-w"])
    found = ask("emulate", program.unstripped, target="reveal", mode="sites")
    assert sorted(row["text"] for row in found["sites"] if "text" in row) == sorted(WORDS + TABLE)
    (failed,) = (row for row in found["sites"] if "problem" in row)
    assert failed["where"].startswith("unknown")
    assert found["warnings"][0].startswith("1 of ")
    assert {row["args"][1] for row in found["sites"] if "text" in row} == {"167"}


def test_results_are_kept_as_comments_beside_the_users_own(ask):
    path = build_source(SOURCE, "elf-arm64", name="sites", opt="-O0", flags=["-w"]).unstripped
    site = ask("emulate", path, target="reveal", mode="sites")["sites"][0]["addr"]
    ask("annotate", path, edits=[{"action": "comment", "target": site, "value": "mine"}])
    assert ask("emulate", path, target="reveal", mode="sites", comment=True)["commented"] == 7
    assert ask("emulate", path, target="reveal", mode="sites", comment=True)["commented"] == 0
    ask("emulate", path, target="checksum", mode="sites", comment=True)
    code = "".join(ask("disassemble", path, target=name)["code"] for name in ("main", "last"))
    expected = ["mine", '"row zero", "row one", "row two"', f"= {zlib.adler32(b'LoadLibraryA'):#x}", *WORDS]
    assert [text for text in expected if text not in code] == []


@pytest.mark.parametrize(("routine", "style"), [("rc4", "rc4"), ("subtract", "heap"), ("xor_wide", "wide")])
def test_text_is_found_in_a_buffer_or_in_the_heap(ask, routine, style):
    source, planted = planted_program(seed=7, each=2)
    program = build_source(source, "pe-x86-64", name="planted", opt="-O2")
    found = ask("emulate", program.path, target=program.symbols[routine], mode="sites")
    assert {row["text"] for row in found["sites"]} == {text for text in planted if planted[text] == style}
