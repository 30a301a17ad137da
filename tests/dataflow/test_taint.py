"""Each program's source says which of its flows are real, and which of those can do harm."""

import json
import re
import shutil
import subprocess

import pytest

from binloupe.model.errors import BinloupeError
from tests.fixtures import build, build_source
from tests.fixtures.builder import SOURCES
from tests.support import needs, run

FLAGS = ["-w", "-fno-builtin"]
BUILDS = [("elf-x86-64", "-O2"), ("elf-arm64", "-O0"), ("elf-arm", "-O2")]
PRELUDE = """#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define N __attribute__((noinline, used))
"""


def program(text, suffix=".c", opt="-O1"):
    return build_source(PRELUDE + text, "elf-x86-64", opt=opt, flags=FLAGS, suffix=suffix).unstripped


def paths(ask, path, **options):
    return ask("dataflow", path, kind="paths", **options)["paths"]


def functions_on(found):
    return {line["function"].partition("(")[0] for path in found for line in path["lines"]}


def named(found, prefix):
    return {name for name in functions_on(found) if name.startswith(prefix)}


def bugs_in(ask, fixture):
    names = {f"sub_{addr:x}": name for name, addr in fixture.symbols.items()}
    ends = (names[path["lines"][-1]["function"]] for path in paths(ask, fixture.path))
    return {int(re.match(r"b(\d+)_", name)[1]) for name in ends}


@pytest.mark.parametrize(("target", "opt"), BUILDS)
def test_every_planted_bug_is_found_and_none_of_their_mended_twins(ask, target, opt):
    assert bugs_in(ask, build("planted_bugs", target, opt=opt, flags=FLAGS)) == set(range(1, 12))
    assert bugs_in(ask, build("mended_bugs", target, opt=opt, flags=FLAGS)) == set()


BOUNDS = """
N void take(int s, char *d, unsigned n) { read(s, d, n); puts(d); }
N void *grab(size_t n) { void *p = malloc(n); if (!p) abort(); return p; }
N void ask_for(char *d) { scanf("%31s", d); puts(d); }
N void bad_signed(int s) { int n; char d[64]; read(s, &n, 4); if (n < 64) read(s, d, n); puts(d); }
N void bad_loose(int s) { unsigned n; char d[64]; read(s, &n, 4); if (n <= 200) take(s, d, n); puts(d); }
N void bad_bare(int s) { unsigned n; char d[64]; read(s, &n, 4); take(s, d, n); puts(d); }
N void bad_product(int s) { unsigned n; read(s, &n, 4); puts(grab(n * 24)); }
N void bad_counted(int s) {
    unsigned char h[300]; char d[32]; read(s, h, 300);
    for (unsigned i = 0; i < h[0]; i++) d[i] = h[i + 1] ^ 1;
    puts(d);
}
N void good_tight(int s) { unsigned n; char d[64]; read(s, &n, 4); if (n <= 64) take(s, d, n); puts(d); }
N void good_masked(int s) { unsigned n; char d[64]; read(s, &n, 4); take(s, d, n & 63); puts(d); }
N void good_allocated(int s) { unsigned n; read(s, &n, 4); char *d = grab(n); read(s, d, n); puts(d); }
N void good_duplicate(char *t) { char *d = grab(strlen(t) + 1); strcpy(d, t); puts(d); }
N void good_wide(void) { char d[32]; ask_for(d); puts(d); }
N void good_small_source(int s) { char h[16], d[64]; fgets(h, 16, stdin); sprintf(d, "<%s>", h); puts(d); }
N void good_counted(int s) {
    unsigned char h[300]; char d[32]; read(s, h, 300);
    for (unsigned i = 0; i < h[0] && i < 32; i++) d[i] = h[i + 1] ^ 1;
    puts(d);
}
int main(int n, char **v) { good_duplicate(v[1]); }
"""


@pytest.mark.parametrize("opt", ["-O0", "-O1"])
def test_a_copy_is_judged_where_its_destination_and_its_tests_are(ask, opt):
    path = program(BOUNDS, opt=opt)
    found = paths(ask, path)
    assert named(found, "good") == set() and all(named([each], "bad") for each in found)
    assert named(found, "bad") == set(re.findall(r"bad_\w+", BOUNDS))
    (loose,), (bare,) = (
        [each for each in found if name in functions_on([each])] for name in ("bad_loose", "bad_bare")
    )
    assert (
        64 <= loose["size"] <= 80
        and loose["most"] == 200
        and "200" in loose["guards"][0]["text"].replace("201", "200")
    )
    assert "guards" not in bare
    guarded = ["guards" in each for each in found]
    assert guarded == sorted(guarded) and len(set(guarded)) == 2
    safe = [each for each in paths(ask, path, all=True) if "safe" in each]
    assert named(safe, "good") >= {"good_tight", "good_masked", "good_allocated", "good_duplicate"}


ROUTES = """
struct conn { int fd; char *name; char *title; void (*on_line)(char *); };
N void fill(struct conn *c) { c->name = malloc(80); read(c->fd, c->name, 79); }
N void bad_member(struct conn *c) { system(c->name); puts(""); }
N void good_member(struct conn *c) { system(c->title); puts(""); }
N void bad_callback(char *t) { popen(t, "r"); puts(""); }
N void deliver(struct conn *c) { c->on_line(c->name); puts(""); }
N void bad_variadic(const char *f, ...) {
    char b[200]; va_list a; va_start(a, f); vsnprintf(b, 200, f, a); va_end(a); system(b); puts("");
}
N void *bad_thread(void *t) { fopen(t, "w"); return 0; }
N char *deep(char *t, int n) { return n ? strdup(deep(t, n - 1)) : t; }
#define ON(a, b) N void a(char *t) { b(t); puts(#a); }
N void bad_far(char *t) { printf(t, 1); puts(""); }
ON(f1, bad_far) ON(f2, f1) ON(f3, f2) ON(f4, f3) ON(f5, f4) ON(f6, f5)
int main(int n, char **v) {
    struct conn *c = calloc(1, sizeof *c);
    pthread_t thread;
    c->title = strdup("date"); c->on_line = bad_callback;
    fill(c); bad_member(c); good_member(c); deliver(c);
    bad_variadic("ping %s", getenv("HOST"));
    pthread_create(&thread, 0, bad_thread, v[1]);
    f6(deep(v[2], n));
}
"""


def test_data_is_followed_through_members_pointers_threads_and_any_number_of_calls(ask):
    found = paths(ask, program(ROUTES))
    assert {each["lines"][-1]["function"] for each in found} == set(re.findall(r"bad_\w+", ROUTES))


VIRTUAL = """
struct Handler { virtual void take(char *t) = 0; virtual void log(char *t) = 0; };
struct Shell : Handler {
    N void take(char *t) { system(t); puts(""); }
    N void log(char *t) { popen(t, "r"); puts(""); }
};
Shell shell;
N void serve(Handler *h) { char b[64]; read(0, b, 63); h->take(b); h->log((char *)"date"); puts(""); }
int main() { serve(&shell); }
"""


def test_a_virtual_call_leads_to_its_own_method_only(ask):
    source = PRELUDE + VIRTUAL
    path = build_source(
        source, "elf-x86-64", suffix=".cpp", flags=[*FLAGS, "-fno-rtti", "-fno-exceptions"]
    ).unstripped
    assert [(each["source"], each["sink"]) for each in paths(ask, path)] == [("read", "system")]


MARKED = """
char *(*volatile hook)(void);
N char *field(int n) { return hook(); }
N void store(char *t) { puts(t); puts(""); }
N void scrub(char *t) { for (; *t; t++) if (*t == ';') *t = ' '; }
N char *quoted(char *t) { return strdup(t); }
N void from_field(void) { system(field(1)); puts(""); }
N void to_store(void) { store(getenv("A")); puts(""); }
N void scrubbed(void) { char b[32]; read(0, b, 31); scrub(b); system(b); puts(""); }
N void too_late(void) { char b[32]; read(0, b, 31); system(b); scrub(b); puts(""); }
N void through_quoted(void) { system(quoted(getenv("B"))); puts(""); }
int main(void) {}
"""


def test_marks_make_sources_sinks_and_sanitisers_and_are_exported(ask, tmp_path):
    path = shutil.copy(program(MARKED), tmp_path / "marked")
    path.write_bytes(path.read_bytes() + b"marked")
    before = ask("dataflow", path, kind="paths")
    assert {each["lines"][-1]["function"] for each in before["paths"]} == {
        "scrubbed",
        "too_late",
        "through_quoted",
    }
    assert "unknown origin" in before["warnings"][0]
    (unknown,) = (each for each in paths(ask, path, target="system") if each.get("unknown"))
    assert (unknown["source"], unknown["lines"][0]["function"]) == (
        "a call whose target is not known",
        "field",
    )

    marks = [
        ("field", 0, "source"),
        ("store", 1, "sink"),
        ("scrub", 1, "sanitizer"),
        ("quoted", 0, "sanitiser"),
    ]
    edits = [{"action": "taint", "target": name, "argument": n, "value": role} for name, n, role in marks]
    assert ask("annotate", path, edits=edits)["applied"] == 4
    after = paths(ask, path)
    assert {each["lines"][-1]["function"] for each in after} == {"from_field", "to_store", "too_late"}
    exported = json.loads(run("export", path).stdout)["edits"]
    assert sorted((e.get("argument", 0), e["value"]) for e in exported) == [
        (0, "sanitiser"), (0, "source"), (1, "sanitiser"), (1, "sink"),
    ]  # fmt: skip
    assert run("taint", path, "store", "", "--argument", "1").returncode == 0
    assert "to_store" not in functions_on(paths(ask, path))
    assert "source, sink or sanitiser" in run("taint", path, "store", "dirty").stderr


DRIVER = """
__attribute__((weak)) char *nvram_get(const char *);
__attribute__((weak)) unsigned long _copy_from_user(void *, const void *, unsigned long);
N long on_ioctl(void *user) {
    unsigned n; char d[32]; _copy_from_user(&n, user, 4); _copy_from_user(d, user, n); return puts(d);
}
N void on_boot(void) { system(nvram_get("hostname")); puts(""); }
int main(void) {}
"""


def test_a_kernels_and_a_routers_getters_are_sources(ask):
    path = program(DRIVER)
    assert {(each["source"], each["risk"]) for each in paths(ask, path)} == {
        ("_copy_from_user", "length of a copy"),
        ("nvram_get", "command"),
    }


def test_sarif_has_each_path_at_its_addresses(ask):
    path = build("planted_bugs", "elf-x86-64", flags=FLAGS).path
    (own,) = json.loads(run("dataflow", path, "paths", "--sarif").stdout)["runs"]
    found = paths(ask, path)
    for result, each in zip(own["results"], found, strict=True):
        steps = result["codeFlows"][0]["threadFlows"][0]["locations"]
        addrs = [step["location"]["physicalLocation"]["address"]["absoluteAddress"] for step in steps]
        assert addrs == [int(line["addr"], 16) for line in each["lines"]]
        assert own["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    with pytest.raises(BinloupeError, match="are for paths"):
        ask("dataflow", path, kind="facts", target="main", sarif=True)


@needs("x86_64-w64-mingw32-gcc", "i686-w64-mingw32-gcc")
@pytest.mark.parametrize(("processor", "entry"), [("x86_64", "DriverEntry"), ("i686", "_DriverEntry@8")])
def test_a_drivers_request_is_input(ask, tmp_path, processor, entry):
    triple, driver = f"{processor}-w64-mingw32", tmp_path / "driver.sys"
    options = [
        "-O2",
        f"-I/usr/{triple}/include/ddk",
        "-shared",
        "-nostdlib",
        f"-Wl,--subsystem,native,-e,{entry}",
    ]
    subprocess.run(
        [f"{triple}-gcc", *FLAGS, *options, SOURCES / "driver.c", "-lntoskrnl", "-o", driver], check=True
    )
    assert functions_on(paths(ask, driver)) == {"control", "direct"}
