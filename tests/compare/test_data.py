"""Data that differs between two builds, judged by the symbols that they had before stripping."""

import pytest

from tests.compare.test_diff import PADDING
from tests.fixtures import TARGETS, build_source

SOURCE = """#include <stdio.h>
#define KEEP __attribute__((noinline, used))
%(padding)s
const int limit[4] = {10, 20, %(limit)d, 40};
int admin_only = %(flag)d;
KEEP int start(int n) { return puts("starting") + n; }
KEEP int stop(int n) { return printf("stopping %%d", n) * 3; }
struct command { const char *word; int (*run)(int); int level; } commands[] = {
    {"start", start, 1}, {"halt", stop, 2}, {"again", %(again)s, 3}};
KEEP int limited(int n) { return limit[n & 3] * 1234567 + puts("limited"); }
KEEP int allowed(int n) { return admin_only && n < 9 ? puts("denied") : 0; }
KEEP int dispatch(int n) { return puts(commands[n].word) + commands[n].run(commands[n].level); }
int main(int n, char **argv) { return limited(n) + allowed(n) + dispatch(n); }
"""
OLD = {"padding": "", "limit": 30, "flag": 1, "again": "start"}


def built(target, **changes):
    return build_source(SOURCE % (OLD | changes), target, name="tables")


@pytest.mark.parametrize("padding", ["", PADDING], ids=["in place", "moved"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_table_a_flag_and_a_pointer_are_found_with_their_users(ask, target, padding):
    old, new = built(target), built(target, padding=padding, limit=9999, flag=2, again="stop")
    found = ask("diff", old.path, new=str(new.path))
    rows = {int(row["old_addr"], 16): row for row in found["data"] if row["change"] != "added"}
    word = 8 if "64" in target else 4
    places = {"limited": ("limit", 8), "allowed": ("admin_only", 0), "dispatch": ("commands", 7 * word)}
    assert rows.keys() == {old.symbols[name] + offset for name, offset in places.values()}
    for user, (name, offset) in places.items():
        row = rows[old.symbols[name] + offset]
        assert (row["new_addr"], row["used_by"]) == (
            hex(new.symbols[name] + offset),
            [f"sub_{old.symbols[user]:x}"],
        )
    assert [rows[old.symbols["limit"] + 8][side] for side in ("old", "new")] == ["1e 00", "0f 27"]
    changed = {int(row["old_addr"], 16): row["differs"] for row in found["changed"]}
    assert changed == {old.symbols[user]: "data" for user in places}
    assert padding or len(found["data"]) == 3


def test_data_that_nothing_refers_to_and_a_flag_that_was_zero(ask):
    source = """__attribute__((used, retain)) const char blob[300] = {1, [200] = %d, [299] = 1};
    int flag = %d;
    int main(void) { return flag; }"""
    old, new = (build_source(source % values, "elf-x86-64") for values in ((7, 0), (8, 5)))
    rows = ask("diff", old.path, new=str(new.path), part="data")["data"]
    assert {(row["new_addr"], row["old"], row["new"]) for row in rows} == {
        (hex(new.symbols["blob"] + 200), "07", "08"),
        (hex(new.symbols["flag"]), "00", "05"),
    }
