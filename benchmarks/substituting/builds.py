"""One program, built by one compiler for one processor."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from benchmarks.peers import CACHE
from benchmarks.programs import Unavailable
from benchmarks.substituting.projects import Project


class Target(NamedTuple):
    triple: str
    qemu: str
    flags: tuple[str, ...] = ()


TARGETS = {
    "x86-64": Target("x86_64-linux-gnu", ""),
    "x86": Target("i686-linux-gnu", ""),
    "arm64": Target("aarch64-linux-gnu", "qemu-aarch64"),
    "thumb": Target("arm-linux-gnueabihf", "qemu-arm", ("-mthumb",)),
}
MORE_TARGETS = {
    "mips": Target("mips-linux-gnu", "qemu-mips"),
    "riscv64": Target("riscv64-linux-gnu", "qemu-riscv64"),
}
"""Those of the benchmark of processors."""
COMPILERS, LEVELS = ("gcc", "clang"), ("-O0", "-O2", "-Os")

Outcome = tuple[int, bytes]


@dataclass(frozen=True)
class Build:
    project: Project
    processor: str
    compiler: str
    level: str

    def __str__(self) -> str:
        return f"{self.project.name}-{self.processor}-{self.compiler}{self.level}"

    @property
    def target(self) -> Target:
        return (TARGETS | MORE_TARGETS)[self.processor]

    def tool(self, name: str) -> str:
        return _needed(f"{self.target.triple}-{name}")

    @cached_property
    def unstripped(self) -> Path:
        path = CACHE / "builds" / f"{self}.debug"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            clang = self.compiler == "clang"
            command = [_needed("clang"), f"--target={self.target.triple}"] if clang else [self.tool("gcc")]
            command += [*self.target.flags, self.level, "-g", "-w", *self.project.flags.split()]
            partial = path.with_suffix(f".{os.getpid()}")
            command += [*map(str, self.project.files()), "-lm", "-o", str(partial)]
            subprocess.run(command, cwd=self.project.root(), check=True)
            partial.replace(path)
        return path

    @cached_property
    def stripped(self) -> Path:
        path = self.unstripped.with_suffix("")
        if not path.exists():
            subprocess.run([self.tool("strip"), self.unstripped, "-o", path], check=True)
        return path

    @cached_property
    def functions(self) -> dict[int, tuple[str, int]]:
        """The name and size of each function of the project's own source. An address has its Thumb bit."""
        with self.unstripped.open("rb") as file:
            elf = ELFFile(file)
            own = elf.get_dwarf_info().iter_CUs()
            sources = {path.name for path in self.project.files()}
            names = {
                entry.attributes["DW_AT_name"].value.decode()
                for unit in own
                if Path(unit.get_top_DIE().get_full_path()).name in sources
                for entry in unit.get_top_DIE().iter_children()
                if entry.tag == "DW_TAG_subprogram" and "DW_AT_name" in entry.attributes
            }
            return {
                symbol["st_value"]: (symbol.name, symbol["st_size"])
                for symbol in elf.get_section_by_name(".symtab").iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]
                if symbol.name.partition(".")[0] in names and not symbol.name.endswith(".cold")
            }

    def run(self, preload: Path | None = None, seconds: float = 600) -> Iterator[Outcome]:
        """Each test in turn."""
        for test in self.project.tests:
            with tempfile.TemporaryDirectory() as scratch:
                command = [*self._starter(preload), self.stripped, *test.format(scratch=scratch).split()]
                folder = self.project.root() / self.project.test_folder
                try:
                    done = subprocess.run(
                        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
                    )
                    yield done.returncode, b"" if self.project.asserts else done.stdout
                except subprocess.TimeoutExpired:
                    yield -1, b"timed out"

    def _starter(self, preload: Path | None) -> Sequence[str]:
        setting = f"LD_PRELOAD={preload or ''}"
        root = f"/usr/{self.target.triple}"
        if self.processor == "x86":
            return ["env", setting, f"{root}/lib/ld-linux.so.2", "--library-path", f"{root}/lib"]
        if not self.target.qemu:
            return ["env", setting]
        return [_needed(self.target.qemu), "-L", root, "-E", f"LD_LIBRARY_PATH={root}/lib", "-E", setting]


def _needed(tool: str) -> str:
    if not shutil.which(tool):
        raise Unavailable(f"needs {tool}")
    return tool
