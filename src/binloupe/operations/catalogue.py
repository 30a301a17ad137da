"""The one list that MCP tools and commands are made from."""

from typing import Any

from binloupe.operations import (
    binaries,
    capabilities,
    decompile,
    emulate,
    extract,
    functions,
    graph,
    inspect,
    jobs,
    listing,
    memory,
    reputation,
    search,
    solve,
    strings,
    transform,
    triage,
    xrefs,
    yara,
)
from binloupe.operations.base import BinaryRequest, Operation
from binloupe.operations.corpus import search as corpus
from binloupe.operations.derived import Produced
from binloupe.operations.diffing import diff
from binloupe.operations.editing import annotate
from binloupe.operations.emulated import Emulation
from binloupe.operations.flow import dataflow
from binloupe.operations.patching import patch

_OPERATIONS: list[Operation[Any, Any]] = [
    Operation(binaries.open_binary, binaries.OpenBinary, binaries.Opened, repeatable=False),
    Operation(binaries.list_binaries, binaries.ListBinaries, binaries.Binaries, repeatable=False),
    Operation(binaries.close_binary, BinaryRequest, binaries.Closed, read_only=False, repeatable=False),
    Operation(jobs.job, jobs.JobRequest, jobs.JobStatus, read_only=False, repeatable=False),
    Operation(triage.triage, triage.TriageRequest, triage.Triage, "triage"),
    Operation(inspect.inspect, inspect.Inspect, inspect.Inspection, "inspect", ("part",)),
    Operation(functions.list_functions, functions.ListFunctions, functions.Functions, "functions"),
    Operation(strings.list_strings, strings.ListStrings, strings.Strings, "strings"),
    Operation(
        decompile.decompile,
        decompile.Decompile,
        decompile.Decompilation,
        "decompile",
        ("targets",),
        decompiles=True,
    ),
    Operation(listing.disassemble, listing.Disassemble, listing.Disassembly, "disassemble", ("target",)),
    Operation(xrefs.xrefs, xrefs.Xrefs, xrefs.CrossReferences, "xrefs", ("target",)),
    Operation(graph.graph, graph.GraphRequest, graph.Graph, "graph", ("target",)),
    Operation(search.search, search.Search, search.Matches, "search", ("query",)),
    Operation(memory.read_memory, memory.ReadMemory, memory.Bytes, "read", ("target", "size")),
    Operation(
        annotate.annotate, annotate.Annotate, annotate.Outcomes, read_only=False, repeatable=False, edits=True
    ),
    Operation(
        capabilities.capabilities,
        capabilities.Capabilities,
        capabilities.CapabilityList,
        "capabilities",
        repeatable=False,
    ),
    Operation(yara.scan_yara, yara.ScanYara, yara.YaraResult, "yara", ("rules",), repeatable=False),
    Operation(
        transform.transform,
        transform.Transform,
        Produced,
        "transform",
        ("steps",),
        read_only=False,
        repeatable=False,
    ),
    Operation(
        extract.extract,
        extract.Extract,
        extract.Extracted,
        "extract",
        ("item",),
        read_only=False,
        repeatable=False,
    ),
    Operation(
        dataflow.dataflow,
        dataflow.Dataflow,
        dataflow.Flows,
        "dataflow",
        ("kind", "target"),
        repeatable=False,
        decompiles=True,
    ),
    Operation(
        diff.diff, diff.Diff, diff.Differences, "diff", ("new", "target"), read_only=False, repeatable=False
    ),
    Operation(
        patch.patch,
        patch.Patch,
        patch.Patches,
        "patch",
        ("action", "target", "value"),
        read_only=False,
        repeatable=False,
        edits=True,
    ),
    Operation(
        emulate.emulate,
        emulate.Emulate,
        Emulation,
        "emulate",
        ("target", "args"),
        read_only=False,
        repeatable=False,
    ),
    Operation(solve.solve, solve.Solve, solve.Solved, "solve", ("target", "args"), repeatable=False),
    Operation(corpus.search_corpus, corpus.SearchCorpus, corpus.Hits, read_only=False, repeatable=False),
    Operation(reputation.reputation, BinaryRequest, reputation.Reputation, repeatable=False, online=True),
]
CATALOGUE = {operation.name: operation for operation in _OPERATIONS}
