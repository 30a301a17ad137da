"""`stack_frame` against what the compiler says of the frame, in DWARF and in the unwind tables."""

import pytest
from elftools.dwarf.callframe import FDE
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.elf.elffile import ELFFile

from tests.fixtures import build_source
from tests.ida.wire import Database

# Pseudocode has no need of the copies that are never read.
SOURCE = """
#include <stdio.h>
__attribute__((noinline)) int work(int count, char **words) {
    char line[40];
    int unread = count + 1;
    short narrow = 7;
    long total = 0;
    for (int n = 0; n < count; n++) total += snprintf(line, sizeof line, "%s", words[n]);
    return total + puts(line);
}
int main(int count, char **words) { return work(count, words); }
"""


def frame(db, addr="work"):
    rows = db.one("stack_frame", addrs=addr)["vars"]
    return {row["name"]: (int(row["offset"], 16), int(row["size"], 16)) for row in rows}


def unwind_rows(fixture):
    """Where the function keeps each register, from the canonical frame address; and the return address's number."""
    with fixture.unstripped.open("rb") as file:
        dwarf = ELFFile(file).get_dwarf_info()
        entries = dwarf.EH_CFI_entries() if dwarf.has_EH_CFI() else dwarf.CFI_entries()
        entry = next(
            e for e in entries if isinstance(e, FDE) and e["initial_location"] & ~1 == fixture.symbols["work"]
        )
        return entry.get_decoded().table, entry.cie["return_address_register"]


@pytest.mark.parametrize(
    ("target", "word", "pushed"),
    [("elf-x86-64", 8, 8), ("elf-x86", 4, 4), ("elf-arm64", 8, 0), ("elf-arm", 4, 0), ("elf-thumb", 4, 0)],
)
def test_the_return_address_and_saved_registers_are_where_the_unwinder_looks(
    wire, copy, target, word, pushed
):
    fixture = build_source(SOURCE, target, flags=["-g", "-g2"])
    rows, link = unwind_rows(fixture)
    saved = {
        number: rule.arg + pushed
        for row in rows
        for number, rule in row.items()
        if isinstance(number, int) and rule.type == "OFFSET"
    }
    found = frame(Database(wire, copy(fixture.unstripped)))
    assert found["__return_address"] == (saved.pop(link), word)
    runs = [extent for name, extent in found.items() if name.startswith("__saved_")]
    assert {at for start, size in runs for at in range(start, start + size, word)} == set(saved.values())
    assert len(saved) > 2 and "__saved_registers" in found


@pytest.fixture
def unoptimised():
    return build_source(SOURCE, "elf-x86-64", opt="-O0", flags=["-g", "-g2"])


def test_every_local_has_its_slot(wire, copy, unoptimised):
    with unoptimised.unstripped.open("rb") as file:
        entries = [
            (entry.attributes, DWARFExprParser(unit.structs))
            for unit in ELFFile(file).get_dwarf_info().iter_CUs()
            for entry in unit.iter_DIEs()
            if entry.tag == "DW_TAG_variable" and "DW_AT_name" in entry.attributes
        ]
    # They are given from the frame pointer, which is one push below the entry.
    true = {
        of["DW_AT_name"].value: parser.parse_expr(of["DW_AT_location"].value)[0].args[0] - 8
        for of, parser in entries
        if of["DW_AT_name"].value in (b"line", b"unread", b"narrow", b"total", b"n")
    }
    sizes = dict(frame(Database(wire, copy(unoptimised.path)), hex(unoptimised.symbols["work"])).values())
    assert len(true) == 5 and set(true.values()) <= sizes.keys()
    assert [sizes[true[name]] for name in (b"unread", b"narrow", b"total")] == [4, 2, 8]


def test_a_slot_that_pseudocode_lacks_can_be_named_and_a_special_one_cannot_be_deleted(
    wire, copy, unoptimised
):
    db = Database(wire, copy(unoptimised.path))
    addr = hex(unoptimised.symbols["work"])
    before = frame(db, addr)
    old = next(name for name, (_, size) in before.items() if name.startswith("var_") and size == 2)
    assert db.rename(batch={"stack": {"func_addr": addr, "old": old, "new": "narrow"}})["summary"]["ok"]
    assert frame(db, addr)["narrow"] == before[old]
    db.delete_stack(items={"addr": addr, "name": "narrow"})
    assert frame(db, addr) == before
    refused = db.one("delete_stack", items={"addr": addr, "name": "__return_address"})
    assert "special frame member" in refused["error"]


def test_the_stack_pointer_is_followed_past_a_callee_that_pops(wire, copy):
    source = """
    __declspec(dllimport) void __stdcall Sleep(unsigned);
    __attribute__((noinline)) int __stdcall three(int a, int b, int c) { Sleep(a); return b * c; }
    __attribute__((noinline)) int work(int count) {
        volatile short kept = 1;
        Sleep(count), kept = 2, kept = three(count, 5, count);
        return 0;
    }
    int main(int count, char **words) { return work(count); }
    """
    fixture = build_source(source, "pe-x86", flags=["-fomit-frame-pointer"])
    found = frame(Database(wire, copy(fixture.path)), hex(fixture.symbols["work"]))
    assert [size for _, size in found.values()].count(2) == 1
    assert found["__return_address"] == (0, 4)
