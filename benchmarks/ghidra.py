"""Ghidra's decompiler through `flatline`, on functions of an x86-64 program."""

import json
import subprocess
import tempfile
from collections.abc import Iterable

from benchmarks.peers import python_with
from binloupe.store.program import Program

_SCRIPT = """
import json, sys, time
from flatline import DecompileRequest, DecompilerSession
image, (base, starts, wanted) = bytearray(open(sys.argv[1], "rb").read()), json.load(sys.stdin)
first, results = {addr: image[addr - base] for addr in starts}, {}
for addr in starts:
    image[addr - base] = 0xC3  # Otherwise it runs on past a tail call.
with DecompilerSession() as session:
    def timed(addr):
        request = DecompileRequest(
            memory_image=bytes(image), base_address=base, function_address=addr, language_id="x86:LE:64:default",
            compiler_spec="gcc",
        )
        start = time.process_time()
        return session.decompile_function(request).c_code, time.process_time() - start
    for addr in wanted[:1] + wanted:
        works, empty = timed(addr)  # Each request sets the decompiler up again, which is not decompiling.
        image[addr - base] = first[addr]
        code, whole = timed(addr)
        if works and code:
            results[addr] = code, whole - empty
        image[addr - base] = 0xC3
print(json.dumps(list(results.items())))
"""


def decompiled(program: Program, wanted: Iterable[int]) -> dict[int, tuple[str, float]]:
    """The C of each function that it can decompile, and the seconds that took."""
    segments = program.memory.segments
    code = next(segment for segment in program.summary.segments if segment.executable)
    starts = [f.addr for f in program.functions() if f.parent is None and code.start <= f.addr < code.end]
    with tempfile.NamedTemporaryFile() as image:
        # With the data, where its jump tables are.
        for segment in segments:
            image.seek(segment.start - segments[0].start)
            image.write(program.memory.read(segment.start, segment.end - segment.start))
        image.flush()
        command = [python_with("flatline==0.1.2", python="3.13"), "-c", _SCRIPT, image.name]
        given = json.dumps([segments[0].start, starts, list(wanted)])
        done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    return dict(json.loads(done.stdout))
