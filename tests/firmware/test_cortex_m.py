"""A Cortex-M image with no options, judged by the ELF file that it was made from."""

import json
import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

import binloupe
from binloupe.model.image import Arch
from tests.index.helpers import of_code

SVD = """<?xml version="1.0" encoding="utf-8"?>
<device><name>CHIP</name><size>32</size><peripherals>
  <peripheral><name>UART1</name><baseAddress>0x40011000</baseAddress>
    <interrupt><name>UART1</name><value>2</value></interrupt>
    <registers>
      <register><name>DR</name><addressOffset>4</addressOffset></register>
      <register><dim>2</dim><dimIncrement>2</dimIncrement><name>FIFO[%s]</name><addressOffset>8</addressOffset>
        <size>16</size></register>
    </registers></peripheral>
  <peripheral derivedFrom="UART1"><name>UART2</name><baseAddress>0xA0001000</baseAddress></peripheral>
</peripherals></device>
"""


def edit(ask, path, **fields):
    (outcome,) = ask("annotate", path, edits=[{"action": "map", **fields}])["results"]
    return outcome


def regions(ask, path):
    return {
        int(row["addr"], 16): (row["name"], row["size"])
        for row in ask("inspect", path, part="segments")["segments"]
    }


@pytest.mark.parametrize("form", [".binary", ".ihex"])
def test_functions_text_and_memory_are_those_of_the_elf_file(firmware, ask, form):
    path, symbols = firmware.path.with_suffix(form), firmware.symbols
    with firmware.unstripped.open("rb") as file:
        elf = ELFFile(file)
        table, data = elf.get_section_by_name(".symtab"), elf.get_section_by_name(".data")
        true = {s["st_value"] - 1 for s in table.iter_symbols() if s["st_info"]["type"] == "STT_FUNC"}
        copied = data["sh_addr"], data["sh_size"]
    names = {int(row["addr"], 16): row["name"] for row in ask("list_functions", path)["functions"]}
    assert names.keys() == true and symbols["in_ram"] >> 28 == 2
    handlers = [names[symbols[name]] for name in ("start", "tick", "uart", "unused")]
    assert handlers == ["reset", "SysTick_Handler", "IRQ2_Handler", "Default_Handler"]
    assert regions(ask, path)[copied[0]] == ("data", copied[1])
    code = ask("decompile", path, target=hex(symbols["run"]))["code"]
    assert "SysTick_LOAD = 8000" in code and "Press the button to start another one" in code
    users = {row["function"] for row in ask("xrefs", path, target=hex(symbols["ticks"]))["xrefs"]}
    assert "SysTick_Handler" in users


def test_the_elf_file_gets_the_system_registers_too(firmware, ask):
    assert "SysTick_LOAD" in ask("decompile", firmware.unstripped, target="run")["code"]


def test_the_emulator_has_the_copied_data(firmware):
    with binloupe.open(firmware.path) as program:
        result = program.run("emulate", target=hex(firmware.symbols["limit"]), args=["2"])
    assert int(result.result, 0) == 33


def test_regions_take_names_survive_an_export_and_can_be_undone(firmware, alone):
    path = firmware.path
    assert "not mapped" in str(
        alone("annotate", path, edits=[{"action": "rename", "target": "0x60000010", "value": "x"}])
    )
    edits = [
        {"action": "map", "target": "0x60000000", "size": 0x100, "value": "ram external"},
        {"action": "map", "target": "0x70000000", "size": 8, "value": "copy 0x8004000"},
        {"action": "rename", "target": "0x60000010", "value": "frame"},
        {"action": "type", "target": "frame", "value": "short[4]"},
    ]
    assert alone("annotate", path, edits=edits)["applied"] == 4
    assert regions(alone, path)[0x60000000] == ("external", 0x100)
    assert path.read_bytes()[:4].hex() in str(alone("read_memory", path, target="0x70000000", size=4))
    with binloupe.open(path) as program:
        exported = json.loads(program.export_annotations())["edits"]
    alone("annotate", path, edits=[{"action": "undo"}])
    assert 0x60000000 not in regions(alone, path)
    assert alone("annotate", path, edits=exported)["failed"] == 0
    assert "frame" in str(alone("inspect", path, part="symbols", filter="frame")["symbols"])
    for fields, complaint in (
        ({"target": "0x8004010", "size": 4, "value": "ram"}, "overlaps"),
        ({"target": "0x600000f0", "size": 64, "value": "ram"}, "overlaps"),
        ({"target": "0xffffff00", "size": 0x200, "value": "ram"}, "must fit"),
        ({"target": "0x1000", "size": 1 << 20, "value": "copy 0x8004000"}, "does not have"),
        ({"target": "0x1000", "size": 4, "value": "flash"}, "not a region"),
    ):
        assert complaint in edit(alone, path, **fields)["error"]["message"]
    assert edit(alone, path, target="0x20000000", size=0x8000, value="ram sram")["ok"]
    assert regions(alone, path)[0x20000000] == ("sram", 0x8000)


def test_an_svd_file_names_registers_and_handlers(firmware, alone, tmp_path):
    path, svd = firmware.path, tmp_path / "chip.svd"
    for text, complaint in (
        (SVD[:-30], "not well-formed"),
        ("<project/>", "not a CMSIS-SVD"),
        (SVD.replace("<dim>2", "<dim>0x7fffffff"), "more than"),
    ):
        svd.write_text(text)
        assert complaint in edit(alone, path, value=str(svd))["error"]["message"]
    svd.write_bytes(SVD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert edit(alone, path, value=str(svd))["ok"]
    rows = alone("inspect", path, part="symbols", filter="UART")["symbols"]
    found = {row["name"]: (int(row["addr"], 16), row["size"]) for row in rows}
    assert (found["UART1_FIFO_1"], found["UART2_DR"]) == ((0x4001100A, 2), (0xA0001004, 4))
    assert "UART1_DR" in alone("decompile", path, target="UART1_IRQHandler")["code"]


def test_text_that_decodes_is_not_code():
    # A push, which is also `0µ`, then sentences, then a return.
    sentence = b"the quick brown fox jumps over the lazy dog and goes home\0"
    indexed = of_code(bytes.fromhex("7047 30b5") + sentence * 2 + bytes.fromhex("30bd"), Arch.THUMB)
    assert len(indexed.functions) == 1 and len(indexed.index.strings) == 2


HELPERS = {
    "uqi": "push {r1}; mov r1, lr; lsrs r1, #1; lsls r1, #1; ldrb r1, [r1, r0]; lsls r1, #1;"
           " add lr, r1; pop {r1}",
    "uhi": "push {r0, r1}; mov r1, lr; lsrs r1, #1; lsls r0, #1; lsls r1, #1;"
           " ldrh r1, [r1, r0]; lsls r1, #1;"
            " add lr, r1; pop {r0, r1}",
}  # fmt: skip


@pytest.mark.parametrize("helper", HELPERS)
def test_a_switch_through_a_thumb_1_helper(helper, ask, tmp_path):
    """gcc writes the switch. The helper is assembled here, since only the toolchain for bare metal has it."""
    if not (gcc := shutil.which("arm-linux-gnueabihf-gcc")):
        pytest.skip("needs gcc for Arm")
    step = "v = v * 3 + {n}; " * (1 if helper == "uqi" else 20)
    cases = "".join(f"case {n}: {step.format(n=n)} v += {n * 7 + 100}; break; " for n in range(8))
    (tmp_path / "a.c").write_text(f"volatile int v; void pick(int n) {{ switch (n) {{ {cases} }} }}")
    name = f"__gnu_thumb1_case_{helper}"
    (tmp_path / "b.s").write_text(
        f".syntax unified; .thumb; .global {name}; .thumb_func; {name}: {HELPERS[helper]}; bx lr\n"
    )
    flags = [
        "-Os",
        "-mcpu=cortex-m0",
        "-mfloat-abi=soft",
        "-nostdlib",
        "-static",
        "-fno-pic",
        "-Wl,-e,pick",
        "-s",
    ]
    subprocess.run([gcc, *flags, "a.c", "b.s", "-o", "a"], cwd=tmp_path, check=True)
    result = ask("decompile", tmp_path / "a", target="entry")
    assert result["functions"][0]["check"] == "agrees"
    assert all(f"case {n}:" in result["code"] and str(n * 7 + 100) in result["code"] for n in range(8))
    assert name in str(ask("list_functions", tmp_path / "a"))


def test_a_far_jump_by_bl_stays_in_its_function(ask, tmp_path):
    if not (gcc := shutil.which("arm-linux-gnueabihf-gcc")):
        pytest.skip("needs gcc for Arm")
    steps = "".join(f"v = v + {n}; " for n in range(1, 250)) * 2
    (tmp_path / "a.c").write_text(
        f"volatile int v; int wide(int n) {{ while (n--) {{ {steps} }} return v; }}"
    )
    flags = [
        "-O1",
        "-mcpu=cortex-m0",
        "-mfloat-abi=soft",
        "-nostdlib",
        "-static",
        "-fno-pic",
        "-Wl,-e,wide",
        "-s",
    ]
    subprocess.run([gcc, *flags, "a.c", "-o", path := tmp_path / "a"], cwd=tmp_path, check=True)
    assert " bl " in ask("disassemble", path, target="entry")["code"]
    assert len(ask("list_functions", path)["functions"]) == 1
    assert ask("decompile", path, target="entry")["functions"][0]["check"] == "agrees"


TAIL_CALLS = {
    "leaf": "adds r0, #7; bx lr",
    "nested": "push {r4, lr}; bl between; adds r0, #1; pop {r4, pc}",
    "between": "movs r0, #3; bx lr",
    "pick": "cmp r0, #1; beq leaf; cmp r0, #2; it eq; beq nested; movs r0, #0; bx lr",
    "_start": "bl between; bl pick; b .",
}


@pytest.mark.parametrize("triple", ["thumbv7m-none-eabi", "armv7a-none-eabi"])
def test_functions_that_only_conditional_tail_calls_reach(triple, ask, tmp_path):
    functions = (f".type {name}, %function; {name}: {code}\n" for name, code in TAIL_CALLS.items())
    (tmp_path / "a.s").write_text(".syntax unified; .global _start\n" + "".join(functions))
    zig = [sys.executable, "-m", "ziglang"]
    subprocess.run([*zig, "clang", f"--target={triple}", "-c", "a.s"], cwd=tmp_path, check=True)
    for output in (["-o", "named"], ["-s", "-o", "bare"]):
        subprocess.run([*zig, "ld.lld", "a.o", *output], cwd=tmp_path, check=True)
    true, found = (ask("list_functions", tmp_path / name)["functions"] for name in ("named", "bare"))
    assert [row["addr"] for row in found] == [row["addr"] for row in true]
    result = ask("decompile", tmp_path / "named", target="pick")
    assert result["functions"][0]["check"] == "agrees"
    assert "leaf(" in result["code"] and "nested(" in result["code"]
