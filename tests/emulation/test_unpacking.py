"""A packed program is dumped at its own entry point, with its imports named."""

import platform
import subprocess

import pefile
import pytest

from tests.fixtures import packer

PAYLOAD = """int puts(const char *), printf(const char *, ...);
__attribute__((noinline)) int greet(int count) { return printf("Hello from the inside, %d\\n", count); }
int main(int argc, char **argv) { greet(argc); puts(argv[0]); return 7; }"""


def unpacked(ask, path, **arguments):
    found = ask("emulate", path, mode="unpack", **arguments)
    assert (found["status"], found["stop"]) == ("complete", "reached")
    return found


def check_child(ask, child, program):
    assert "Hello from the inside, %d\n" in [row["text"] for row in ask("list_strings", child)["strings"]]
    assert "puts" in ask("disassemble", child, target=program.symbols["main"])["code"]


@pytest.mark.parametrize(("target", "in_place"), [("pe-x86", True), ("pe-x86-64", False), ("pe-arm64", True)])
def test_a_windows_program(ask, tmp_path, target, in_place):
    program = packer.windows_program(PAYLOAD, target, in_place=in_place)
    packed = packer.pack_windows(program.path, target)
    assert b"Hello" not in packed.read_bytes()
    found = unpacked(ask, packed, out=str(tmp_path / "dump"))
    assert int(found["at"], 16) == program.symbols["mainCRTStartup"]
    check_child(ask, found["child"], program)

    def imports(path):
        modules = pefile.PE(str(path)).DIRECTORY_ENTRY_IMPORT
        return {(module.dll, entry.name, entry.address) for module in modules for entry in module.imports}

    assert imports(tmp_path / "dump") >= imports(program.path)
    again = ask("emulate", found["child"])
    assert (again["result"], again["output"]) == ("7", "Hello from the inside, 1\nprogram\n")


def test_two_layers_and_a_dump_at_the_first(ask):
    program = packer.windows_program(PAYLOAD, "pe-x86-64", in_place=False)
    inner = packer.pack_windows(program.path, "pe-x86-64", base=0x140020000)
    twice = packer.pack_windows(inner, "pe-x86-64")
    found = unpacked(ask, twice)
    assert [int(addr, 16) >> 16 for addr in found["layers"]] == [0x14002, 0x2000]
    assert int(found["at"], 16) == program.symbols["mainCRTStartup"]
    first = unpacked(ask, twice, until=found["layers"][0])
    assert "VirtualAlloc" in [
        row["name"] for row in ask("inspect", first["child"], part="imports")["imports"]
    ]


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-thumb", "elf-ppc"])
def test_a_linux_program(ask, target):
    program = packer.linux_program(PAYLOAD, target)
    packed = packer.pack_linux(program)
    if (target, platform.system(), platform.machine()) == ("elf-x86-64", "Linux", "x86_64"):
        assert subprocess.run([packed], capture_output=True).stdout.startswith(b"Hello from the inside")
    found = unpacked(ask, packed)
    assert int(found["at"], 16) == program.symbols["main"]
    check_child(ask, found["child"], program)


def test_a_program_that_is_not_packed_gives_no_child(ask, sample):
    found = ask("emulate", sample.path, mode="unpack")
    assert (found["stop"], found["layers"]) == ("exited", [])
    assert "child" not in found
