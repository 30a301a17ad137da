"""How to tell the code and text that a language's runtime puts into every program."""

import re

GO_PACKAGES = frozenset(
    """archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt
    go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime slices sort
    strconv strings structs sync syscall testing text time unicode unique unsafe vendor weak""".split()  # noqa: SIM905
)
"""The first parts of the standard library's import paths."""
GO_ON_REQUEST = re.compile(r"archive/|compress/|crypto[/.]|encoding/|net[/.]|os/(?:exec|user)|plugin\.")
"""The linker keeps these only if the program uses them, so they say what it can do."""
NAMES = re.compile(
    r"_*(?:tmainCRTStartup|w?(?:Win)?[mM]ainCRTStartup|DllMainCRTStartup|CRT_INIT|pei386_runtime_relocator|"
    r"report_error|gnu_exception_handler|dyn_tls_(?:init|dtor))$|_+(?:mingw|scrt|acrt|vcrt)|"
    r"<?(?:gimli|addr2line|rustc_demangle|std::(?:backtrace_rs|sys::[a-z:]*stack_overflow))::"
)
"""Only what holds nothing of the program's own: Rust inlines closures into much of its library."""
MESSAGES = frozenset(
    (
        "Mingw-w64 runtime failure:",
        "VirtualQuery failed for %d bytes at address %p",
        "VirtualProtect failed with code 0x%x",
        "Unknown pseudo relocation bit size %d.",
    )
)
"""A function that prints one of these is MinGW's, in a file without symbols too."""
LARGEST_WITH_MESSAGE = 2048
HOMES = re.compile(
    r"(?:^|[/.])(?:golang\.org|go\.dev|rust-lang\.org|github\.com/(?:golang|rust-lang)|gcc\.gnu\.org)(?:/|$)"
)
"""Where runtimes send their users for help."""
