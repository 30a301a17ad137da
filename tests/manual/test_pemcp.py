"""Runs each row of the page for PeMCP's users, on a file that has what the row looks for."""

import ast
import gzip
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.framework.views import plain
from binloupe.workers.control import Control
from tests.compare.test_diff import UPDATED
from tests.fixtures import build, build_source, packer
from tests.fixtures.packed import packed_programs
from tests.support import LAUNCHERS, run
from tests.triage.test_outside_knowledge import mock  # noqa: F401

PAGE = (Path(__file__).parents[2] / "docs" / "pemcp.md").read_text(encoding="utf-8")
ROWS = [
    (re.findall(r"`(\w+)`", old), re.findall(r"`([^`]+)`", new.replace(r"\|", "|")))
    for old, new in re.findall(r"^\| (`.*?) \| (.*) \|$", PAGE, re.MULTILINE)
]
ODDITIES = """#include <stdio.h>
    const unsigned table[] = {0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5}, wanted[] = {0xec0e4e8e, 0x7c0dfcaa, 0x91afca54};
    __asm__(".text\\n.fill 600, 1, 0xcc");
    struct Shape { virtual int area() { return 1; } };
    int main(int n, char **) { static Shape s; Shape *volatile p = &s;
        return puts("aHR0cDovL2V4YW1wbGUuY29tL2hpZGRlbi9wYXRo") + table[n] + wanted[n] + p->area(); }"""
# By a row's first tool: the file, and what its calls must show between them.
EXPECTED = {
    "open_file": ("sample", "x86-64"),
    "list_samples": ("sample", "update"),
    "close_file": ("sample", "Closed"),
    "reanalyze_loaded_pe_file": ("sample", "removed: 1"),
    "get_analyzed_file_summary": ("pe", "Windows console program"),
    "get_triage_report": ("pe", "start a program"),
    "get_pe_data": ("pe", r"CreateProcessW.*r \(0 hits.*Visual C\+\+"),
    "get_section_permissions": ("pe", r"r-x .*\.text"),
    "get_pe_metadata": ("pe", "Simple Launcher"),
    "extract_resources": ("pe", "(?i)icon"),
    "extract_manifest": ("pe", "asInvoker"),
    "get_load_config_details": ("pe32", "(?i)cookie"),
    "get_import_hash_analysis": ("pe", "imphash +c51d659b.*tlsh"),
    "elf_analyze": ("sample", "libc.so.6.*check_password"),
    "elf_dwarf_info": ("sample", r"init\.c +clang"),
    "macho_analyze": ("macho", "MAIN"),
    "dotnet_analyze": ("dotnet", "Program::Main"),
    "dotnet_disassemble_method": ("dotnet", "ldstr"),
    "go_analyze": ("go", r"Go 1\."),
    "rust_analyze": ("rust", "Rust"),
    "rust_demangle_symbols": ("sample", "mycrate::example"),
    "identify_cpp_classes": ("oddities", "Shape"),
    "extract_strings_from_binary": ("sample", "Wide greeting"),
    "search_for_specific_strings": ("sample", "open sesame.*open sesame"),
    "fuzzy_search_strings": ("sample", "open sesame"),
    "get_top_sifted_strings": ("sample", "PASSWORD"),
    "get_floss_analysis_info": ("oddities", "example.com/hidden"),
    "get_strings_for_function": ("sample", "granted"),
    "get_string_usage_context": ("sample", "greet .*lea"),
    "detect_format_strings": ("sample", "total %d"),
    "get_capa_analysis_info": ("pe", "start a program"),
    "get_capa_rule_match_details": ("pe", "CreateProcess"),
    "get_hex_dump": ("sample", "7f 45 4c 46"),
    **dict.fromkeys(("deobfuscate_base64", "is_mostly_printable_ascii"), ("sample", '"hello"')),
    **dict.fromkeys(("deobfuscate_xor_single_byte", "deobfuscate_xor_multi_byte"), ("sample", '"hello"')),
    "bruteforce_xor_key": ("sample", "0x5a.*http://hello"),
    "detect_crypto_constants": ("oddities", "SHA-2"),
    "analyze_entropy_by_offset": ("pe", r"6\.\d"),
    "detect_compression_headers": ("carrier", "gzip"),
    "scan_for_api_hashes": ("oddities", "LoadLibraryA"),
    "decompile_function_with_angr": ("sample", r"strcmp\("),
    "get_annotated_disassembly": ("sample", '; "open sesame"'),
    "disassemble_at_address": ("sample", "55 +push rbp"),
    "disassemble_raw_bytes": ("sample", "xor eax, eax"),
    "get_calling_conventions": ("sample", "System V.*rdi.*0x1505"),
    "identify_library_functions": ("pe", "malloc"),
    "get_function_complexity_list": ("sample", "dispatch"),
    "get_function_cfg": ("sample", "Edges.*switch"),
    "get_call_graph": ("sample", "fibonacci"),
    "get_function_xrefs": ("sample", "check_password"),
    "get_global_data_refs": ("sample", "counter"),
    "get_dominators": ("sample", "dominat"),
    "analyze_binary_loops": ("sample", "back"),
    "scan_for_indirect_jumps": ("sample", "dispatch"),
    **dict.fromkeys(("get_backward_slice", "get_reaching_definitions"), ("sample", "5381")),
    "get_forward_slice": ("sample", r"= \*a1"),
    **dict.fromkeys(("get_data_dependencies", "get_control_dependencies"), ("sample", "depends_on")),
    "get_value_set_analysis": ("sample", 'argument 2 +"open sesame"'),
    **dict.fromkeys(("find_path_to_address", "find_path_with_custom_input"), ("sample", "open sesame")),
    **dict.fromkeys(("emulate_function_execution", "hook_function"), ("sample", "0x2a")),
    "emulate_with_watchpoints": ("sample", "write.*counter"),
    "emulate_pe_with_windows_apis": ("windows", "puts"),
    "emulate_shellcode_with_speakeasy": ("shellcode", "returned"),
    "detect_packing": ("packed", "packed +yes"),
    "auto_unpack_pe": ("stub", "child"),
    "find_code_caves": ("oddities", r"6\d\d"),
    **dict.fromkeys(("assemble_instruction", "patch_with_assembly"), ("editable", "c3 .*ret")),
    "modify_pe_section": ("pe", "r-x +rwx"),
    "patch_binary_memory": ("editable", "Wrote"),
    "diff_binaries": ("sample", "checksum"),
    "compare_file_similarity": ("sample", "tlsh distance"),
    "get_virustotal_report_for_loaded_file": ("sample", "(?i)not|no "),
    "check_task_status": ("sample", r"It is 20\d\d-"),
    "get_cache_stats": ("sample", "/sample"),
    **dict.fromkeys(("remove_cached_analysis", "clear_analysis_cache"), ("sample", "removed: 1")),
    "get_config": ("sample", "max_file_mb"),
    "set_api_key": ("sample", ""),
    "list_angr_analyses": ("sample", "pypcode +ok"),
}


def installed(name):
    return Path(shutil.which(name) or pytest.skip(f"needs {name}"))


def dotnet():
    Path("a.cs").write_text('class Program { static void Main() { System.Console.WriteLine("hello"); } }')
    subprocess.run([installed("mcs"), "a.cs"], check=True)
    return Path("a.exe")


def written(name, data):
    Path(name).write_bytes(data)
    return Path(name)


HELLO = '#include <stdio.h>\nint main(void) { return puts("hello"); }'
FILES = {
    "sample": lambda: Path("sample"),
    "editable": lambda: written("editable", Path("sample").read_bytes() + b"own annotations"),
    "carrier": lambda: written("carrier", Path("sample").read_bytes() + gzip.compress(PAGE.encode())),
    "shellcode": lambda: written("shellcode", bytes.fromhex("b82a000000c3")),
    "pe": lambda: LAUNCHERS / "t64.exe",
    "pe32": lambda: LAUNCHERS / "t32.exe",
    "macho": lambda: build("sample", "macho-arm64").path,
    "oddities": lambda: (
        build_source(ODDITIES, "elf-x86-64", suffix=".cpp", flags=["-shared", "-fPIC", "-fno-pie"]).path
    ),
    "windows": lambda: build_source(HELLO, "pe-x86").path,
    "packed": lambda: next(packed_programs((LAUNCHERS / "t64.exe").read_bytes()))[1],
    "stub": lambda: packer.pack_windows(
        packer.windows_program(HELLO, "pe-x86", in_place=True).path, "pe-x86"
    ),
    "dotnet": dotnet,
    "go": lambda: installed("gofmt"),
    "rust": lambda: next(Path(sys.modules["rpds"].__file__).parent.glob("rpds.*[od]")),
}


def test_the_page_has_every_tool_once():
    names = [name for old, _ in ROWS for name in old]
    assert len(names) == len(set(names)) == 105
    assert [old[0] for old, _ in ROWS] == sorted(EXPECTED, key=PAGE.index)


@pytest.mark.parametrize(("old", "calls"), ROWS, ids=[old[0] for old, _ in ROWS])
def test_a_row(old, calls, workspace, sample, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample.unstripped, "sample")
    shutil.copy(build_source(UPDATED, "elf-x86-64", name="sample").path, "update")
    if calls == ["reputation()"]:
        monkeypatch.setenv("VT_API_KEY", "key")
        request.getfixturevalue("mock").reply = 404, {"error": {"code": "NotFoundError"}}
    file, expected = EXPECTED[old[0]]
    binary, shown = str(FILES[file]().absolute()), ""
    for text in calls:
        if text.startswith("binloupe "):
            home = {"BINLOUPE_HOME": str(tmp_path / "home")}
            assert "cache" not in text or run("functions", "sample", env=home).returncode == 0
            result = run(*text.split()[1:], input="a" * 64, env=home)
            assert result.returncode == 0, result.stderr
            shown += result.stdout + result.stderr
            continue
        call = ast.parse(text.replace("=true", "=True"), mode="eval").body
        operation, arguments = (
            CATALOGUE[call.func.id],
            {k.arg: ast.literal_eval(k.value) for k in call.keywords},
        )
        if "new" in arguments:
            arguments["new"] = str(tmp_path / arguments["new"])
        if operation.name not in ("open_binary", "list_binaries", "job"):
            arguments["binary"] = workspace.binary(binary, Control()).id
        try:
            result = execute(operation, operation.parse(arguments), workspace, Control())
        except BinloupeError as error:
            if error.code == Code.MISSING_EXTRA:
                pytest.skip(error.message)
            raise
        binary = getattr(result, "child", None) or (
            result.binary if operation.name == "open_binary" else binary
        )
        shown += plain(result.present()) + "\n"
    assert re.search(expected, shown, re.DOTALL), shown
    assert old != ["set_api_key"] or "a" * 64 in "".join(
        p.read_text() for p in tmp_path.glob("home/config/*")
    )
