"""Builds an angr project that holds one function's graph and signatures, and none of the program's bytes."""

import io
from dataclasses import replace
from typing import Any

import angr
import cle
import pyvex
from angr import ailment, calling_conventions, sim_type
from angr.analyses.analysis import AnalysisFactory
from angr.analyses.decompiler.clinic import Clinic
from angr.codenode import BlockNode, FuncNode
from angr.knowledge_plugins.cfg import IndirectJump, IndirectJumpType
from angr.knowledge_plugins.functions.function import PrototypeSource

from binloupe.engines.angr import compat, corrections, library
from binloupe.engines.angr.calls import Signature, is_float
from binloupe.engines.angr.given import for_angr
from binloupe.engines.angr.lifting import Piece
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.plain import constant
from binloupe.engines.angr.signatures import Facts

corrections.apply()


class _Extent(cle.Blob):  # type: ignore[misc]
    """Tells angr which numbers can be addresses. With no bytes to read, it cannot misread any."""

    def __init__(self, *arguments: Any, last: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._max_addr = last


class _System(angr.simos.SimOS):  # type: ignore[misc]
    def configure_project(self) -> None:
        """Nothing is executed, so nothing is hooked."""


class _Convention(calling_conventions.SimCC):  # type: ignore[misc]
    """The convention of one call: each argument is where its signature says."""

    def __init__(self, machine: Machine, signature: Signature, *, tail: bool = False) -> None:
        super().__init__(machine.arch)
        abi = machine.abi
        self.ARG_REGS = list(abi.integers)
        self.CALLER_SAVED_REGS = [name for name in abi.volatile if name not in signature.preserves]
        self.STACKARG_SP_DIFF = abi.return_address
        self.RETURN_VAL = calling_conventions.SimRegArg(abi.result, abi.word)
        self._float_result = abi.float_result
        # angr expects a call to push a return address, which a jump does not.
        shift = abi.return_address if tail else 0
        self._places = [
            calling_conventions.SimRegArg(place, size)
            if isinstance(place, str)
            else calling_conventions.SimStackArg(place + shift, size)
            for place, size, *_ in signature.arguments
        ]

    def arg_locs(self, prototype: Any) -> list[Any]:
        return list(self._places)

    def return_val(self, ty: Any, perspective_returned: bool = False) -> Any:
        if ty is None or isinstance(ty, sim_type.SimTypeBottom):
            return None
        size = ty.with_arch(self.arch).size // 8
        if is_float(ty) and self._float_result:
            return calling_conventions.SimRegArg(self._float_result, size)
        return calling_conventions.SimRegArg(self.RETURN_VAL.reg_name, min(size, self.arch.bytes))

    def return_in_implicit_outparam(self, ty: Any) -> bool:
        return False


class _Frames:
    """Answers for angr's stack pointer tracker, which would lift the code again and know less of the callees."""

    def __init__(self, facts: Facts) -> None:
        self._trace = facts.trace
        self._arch = facts.body.machine.arch

    def offset_before(self, addr: int, register: int) -> int | None:
        return self._offset(self._trace.frames_before.get(addr), register)

    def offset_after(self, addr: int, register: int) -> int | None:
        return self._offset(self._trace.frames_after.get(addr), register)

    def _offset(self, frame: tuple[int | None, int | None] | None, register: int) -> int | None:
        offset = None if frame is None else frame[register != self._arch.sp_offset]
        return None if offset is None else offset % (1 << self._arch.bits)


class Simplified(Exception):
    """Ends angr's decompilation where it would leave SSA form. Carries the front end and its graph."""


class _InformedClinic(Clinic):  # type: ignore[misc]
    """angr's front end, without the steps that would work out again what `facts` already says."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._facts: Facts = self.project.binloupe_facts
        super().__init__(*arguments, **options)

    def _convert(self, node: Any) -> Any:
        piece = self._facts.trace.pieces[node.addr]
        block = ailment.IRSBConverter.convert(piece.irsb, self._ail_manager)
        if piece.calls:
            call, result = block.statements[-1], self._facts.calls[piece.addr].result
            in_float = is_float(result) and call.fp_ret_expr is not None
            block.statements = [
                *block.statements[:-1],
                ailment.Stmt.SideEffectStatement(
                    call.idx,
                    call.expr,
                    ret_expr=None if result is None or in_float else call.ret_expr,
                    fp_ret_expr=call.fp_ret_expr if in_float else None,
                    **call.tags,
                ),
            ]
        return block

    def _collect_dephi_vvar_mapping_and_rewrite_blocks(self, graph: Any, *arguments: Any) -> Any:
        raise Simplified(self, graph)

    def _simplify_function(self, *arguments: Any, **options: Any) -> Any:
        # VEX's helpers keep the names that `c` knows them by. angr narrows variables that are needed whole.
        changes = {"rename_ccalls": False, "narrow_expressions": False}
        return super()._simplify_function(*arguments, **options | changes)

    def _track_stack_pointers(self) -> _Frames:
        return _Frames(self._facts)

    def _replace_tail_jumps_with_calls(self, graph: Any) -> Any:
        return graph

    def _skip(self, *arguments: Any, **options: Any) -> None:
        return None

    _remove_alignment_blocks = _recover_calling_conventions = _constrain_callee_prototypes = _skip
    # These two lift the program's bytes again.
    _fix_abnormal_switch_case_heads = _rewrite_ite_expressions = _skip


def fold_constants(facts: Facts) -> None:
    """Put what tracing learnt into the VEX: import slots, literal pools and the targets of calls."""
    machine, trace = facts.body.machine, facts.trace
    for piece in trace.pieces.values():
        piece.irsb.statements = [s for s in piece.irsb.statements if not _only_saves(facts, s)]
        for statement in piece.irsb.statements:
            if type(statement) is pyvex.stmt.WrTmp:
                value = trace.constants.get((piece.addr, statement.tmp))
                if value is not None:
                    statement.data = constant(value, machine.arch.bits)
        if piece.calls:
            _fold_call(facts, piece)
    if machine.abi.return_address:
        # The direction flag is clear at entry. angr would otherwise show string instructions both ways.
        forward = pyvex.stmt.Put(constant(1, machine.arch.bits), machine.arch.registers["d"][0])
        trace.pieces[facts.body.entry].irsb.statements.insert(1, forward)


def _only_saves(facts: Facts, statement: Any) -> bool:
    """Whether it stores a register that holds nothing of this function's: a prologue's work, or padding."""
    register = facts.trace.saves.get(id(statement)) if type(statement) is pyvex.stmt.Store else None
    return register is not None and all(register != argument.place for argument in facts.signature.arguments)


def _fold_call(facts: Facts, piece: Piece) -> None:
    machine, irsb = facts.body.machine, piece.irsb
    target = facts.trace.sites[piece.addr].target
    if target is not None:
        irsb.next = constant(target, machine.arch.bits)
    last = max(i for i, s in enumerate(irsb.statements) if type(s) is pyvex.stmt.IMark)
    # angr removes the saving of the return address only if it finds it where it expects to.
    link = getattr(machine.arch, "lr_offset", None)
    irsb.statements[last:] = [
        s
        for s in irsb.statements[last:]
        if not (type(s) is pyvex.stmt.Store or (type(s) is pyvex.stmt.Put and s.offset == link))
    ]
    if register := facts.callees[piece.addr].gives_pc_in:
        after = constant(piece.successors[0], machine.arch.bits)
        irsb.statements[last + 1 :] = [pyvex.stmt.Put(after, machine.arch.registers[register][0])]
        irsb.next, irsb.jumpkind = after, "Ijk_Boring"


def build(facts: Facts) -> tuple[Any, Any]:
    """A new project's function and control flow model. A decompilation changes both, so they serve once."""
    machine = facts.body.machine
    project = _empty_project(machine)
    project.binloupe_facts = facts
    project.analyses.Clinic = AnalysisFactory(project, _InformedClinic)
    model = project.kb.cfgs.new_model("CFGFast")
    function = _declare(
        project, machine, facts.body.entry, facts.signature, returning=bool(facts.trace.returns)
    )
    # Nothing is owed to the caller but the result, so restoring a register is dead code.
    function.calling_convention.CALLER_SAVED_REGS = [
        r.name for r in machine.arch.register_list if r.general_purpose
    ]
    pieces = dict(sorted(facts.trace.pieces.items()))
    thumb = facts.body.function.thumb
    nodes = {addr: BlockNode(addr, piece.irsb.size, thumb=thumb) for addr, piece in pieces.items()}
    compat.graph_method(function, "register_node")(True, nodes[facts.body.entry])
    for addr, piece in pieces.items():
        if piece.calls:
            _add_call(project, function, facts, piece, nodes)
        elif piece.returns:
            compat.graph_method(function, "add_return_site")(nodes[addr])
        else:
            for successor in piece.successors:
                compat.graph_method(function, "transit_to")(
                    nodes[addr], nodes[successor], ins_addr=piece.last
                )
        if table := piece.table:
            entries = [target | thumb for target in table.targets]
            model.jump_tables[addr] = IndirectJump(
                addr, piece.last, function.addr, "Ijk_Boring", -2, piece.successors, True, table.table,
                table.entry_size * len(entries), table.entry_size, entries,
                type_=IndirectJumpType.Jumptable_AddressLoadedFromMemory,
            )  # fmt: skip
    function.normalized = True
    return function, model


def _empty_project(machine: Machine) -> Any:
    segments = machine.program.memory.segments
    first = min(segments[0].start, machine.outside.start)
    last = max(segments[-1].end, machine.outside.stop) - 1
    options = {
        "backend": _Extent,
        "arch": machine.arch,
        "base_addr": first,
        "entry_point": first,
        "last": last,
    }
    loader = cle.Loader(io.BytesIO(b"\0"), main_opts=options, auto_load_libs=False)
    project = angr.Project(loader, simos=_System)
    project.simos.name = "Win32" if machine.program.header.os == "windows" else "Linux"
    return project


def _add_call(project: Any, function: Any, facts: Facts, piece: Piece, nodes: dict[int, Any]) -> None:
    machine, signature = facts.body.machine, facts.calls[piece.addr]
    convention = _Convention(machine, signature, tail=piece.tail)
    # angr asks whether there is a manual prototype, and then reads the inferred one.
    for manual in (True, False):
        project.kb.callsite_prototypes.set_prototype(
            piece.addr, convention, _prototype(machine, signature), manual=manual
        )
    target = facts.trace.sites[piece.addr].target
    if target is not None and not project.kb.functions.contains_addr(target):
        _declare(project, machine, target, signature, returning=bool(piece.successors))
    node = nodes[piece.addr]
    callee = FuncNode(machine.outside.start if target is None else target)
    compat.graph_method(function, "call_to")(node, callee, None, ins_addr=piece.last)
    for successor in piece.successors:
        compat.graph_method(function, "fakeret_to")(node, nodes[successor], confirmed=True)


def _declare(project: Any, machine: Machine, addr: int, signature: Signature, *, returning: bool) -> Any:
    # angr never sees a real name: it would act on some of them, and the printer supplies them all.
    function = project.kb.functions.function(addr=addr, name=f"sub_{addr:x}", create=True)
    function.returning = returning
    function.calling_convention = _Convention(machine, signature)
    if signature.variadic and signature.declared:
        signature = replace(signature, arguments=signature.arguments[: signature.fixed])
    source = PrototypeSource.USER if signature.declared else PrototypeSource.CCA_LOW
    compat.set_prototype(function, _prototype(machine, signature), source)
    return function


def _prototype(machine: Machine, signature: Signature) -> Any:
    arguments = [for_angr(argument.type) for argument in signature.arguments]
    result = library.void() if signature.result is None else for_angr(signature.result)
    return sim_type.SimTypeFunction(arguments, result).with_arch(machine.arch)
