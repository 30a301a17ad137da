"""Turns a method's instructions into blocks of statements, with a variable for each value on the stack."""

from collections import defaultdict
from itertools import pairwise

from binloupe.decompiler.c.blocks import Block
from binloupe.decompiler.c.flow import negate
from binloupe.decompiler.c.tree import Expression, Statement, written
from binloupe.decompiler.csharp.nodes import OBJECT, Unraisable, Variable, assign, read, reference_to
from binloupe.model.managed import Method, Op

_OPERANDS = {
    **dict.fromkeys(("ldnull", "ldstr", "ldtoken", "ldftn", "sizeof", "ldsfld", "ldsflda", "arglist", "ldc"), 0),
    **dict.fromkeys(
        ("neg", "not", "conv", "box", "unbox", "castclass", "isinst", "ldlen", "ldfld", "ldflda", "ldind", "ldobj",
         "newarr", "ldvirtftn", "localloc", "ckfinite", "stsfld", "initobj", "mkrefany", "refanyval", "refanytype"), 1
    ),
    **dict.fromkeys(
        ("add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr", "ldelem", "ldelema", "stfld", "stind",
         "stobj", "cpobj"), 2
    ),
    **dict.fromkeys(("stelem", "cpblk", "initblk"), 3),
}  # fmt: skip
_SILENT = ("nop", "break", "volatile", "tail", "unaligned", "readonly", "no")
_GIVE_NOTHING = ("stsfld", "initobj", "stfld", "stind", "stobj", "cpobj", "stelem", "cpblk", "initblk")
_LITERALS = ("ldnull", "ldstr", "ldtoken", "ldftn", "sizeof", "ldc")
_PURE = ("neg", "not", "conv", "add", "sub", "mul", "and", "or", "xor", "shl", "shr", "isinst")
_MAKERS = ("newarr", "localloc")
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ENDINGS = ("ret", "throw", "rethrow", "endfinally", "endfilter", "jmp")


class Stacks:
    """`blocks` has every block that can run, handlers included. Each is known by its address."""

    def __init__(self, method: Method) -> None:
        self._method, member = method, method.member
        kinds = [*member.parameters] if member.parameters else []
        own = reference_to(member.owner) if _is_value(method) else member.owner
        self.this = None if member.is_static else Variable(4, position=-1, name="this", key="this", kind=own)
        self.parameters = [
            Variable(4, position=n, name=name, key=f"arg{n}", kind=kind, is_out=n in (member.outs or ()))
            for n, (name, kind) in enumerate(zip(method.names, kinds, strict=True))
        ]
        self.locals = [Variable(4, key=f"local{n}", kind=kind) for n, kind in enumerate(method.locals)]
        self.caught: dict[int, Variable] = {}
        """By where a handler or a filter starts."""
        self.blocks: dict[int, Block] = {}
        self._code = self._split()
        self._entries: dict[int, list[Expression]] = {}
        self._keys: dict[int, int] = defaultdict(int)
        for op in (op for op in method.code if op.name in ("ldloca", "ldarga")):
            self._variable(op).in_memory = True
        for number in method.pinned:
            self.locals[number].pins(self.locals[number].kind)
        self._run()

    def _split(self) -> dict[int, list[Op]]:
        code, handlers = self._method.code, self._method.handlers
        starts = {code[0].addr, *(target for op in code for target in op.targets)}
        starts |= {after.addr for op, after in pairwise(code) if op.targets or op.name in _ENDINGS}
        starts |= {at for h in handlers for at in (h.start, h.end, h.first, h.last, h.filter)}
        runs: dict[int, list[Op]] = {}
        for op in code:
            if op.addr in starts:
                runs[op.addr] = run = []
            run.append(op)
        return runs

    def _temporary(self, addr: int) -> Variable:
        self._keys[addr] += 1
        return Variable(
            4, key=f"value@{addr:#x}" + f"#{self._keys[addr]}" * (self._keys[addr] > 1), is_temporary=True
        )

    def _run(self) -> None:
        order, first = list(self._code), self._method.code[0].addr
        self._next = dict(pairwise(order))
        self._entries[first] = []
        for handler in self._method.handlers:
            for start in filter(None, (handler.first, handler.filter)):
                self._entries[start] = []
                if handler.kind in ("catch", "filter"):
                    self.caught[start] = Variable(4, key=f"caught@{start:#x}", kind=handler.caught or OBJECT)
                    self._entries[start] = [read(self.caught[start])]
        if not self._entries.keys() <= self._code.keys():
            raise Unraisable("a handler starts inside an instruction")
        self._arrivals: dict[int, list[tuple[Block, list[Expression]]]] = defaultdict(list)
        self._looped = {t for run in self._code.values() for t in run[-1].targets if t <= run[-1].addr}
        # Mostly in address order, so that all forward ways into a block are known when it is read.
        while waiting := [
            a for a in order if a not in self.blocks and (a in self._entries or a in self._arrivals)
        ]:
            for addr in order[order.index(waiting[0]) :]:
                if addr not in self.blocks and (addr in self._entries or addr in self._arrivals):
                    self._read(addr)
        for addr, arrivals in self._arrivals.items():
            for edge, stack in arrivals:
                self._join(edge, stack, addr)

    def _entry(self, addr: int) -> list[Expression]:
        """What all ways in have in one place stays as it is. The rest gets a variable."""
        if addr not in self._entries:
            stacks = [stack for _, stack in self._arrivals[addr]]
            is_known = addr not in self._looped and all(s in self.blocks for s in self._sources(addr))
            if len(set(map(len, stacks))) > 1:
                raise Unraisable(f"the stack has two depths at {addr:#x}")
            self._entries[addr] = [
                column[0] if is_known and all(map(column[0].equals, column)) else read(self._temporary(addr))
                for column in zip(*stacks, strict=True)
            ]
        return self._entries[addr]

    def _sources(self, addr: int) -> list[int]:
        if not any(stack for _, stack in self._arrivals[addr]):
            return []
        return [start for start, run in self._code.items() if addr in run[-1].targets]

    def _join(self, edge: Block, stack: list[Expression], addr: int) -> None:
        if len(entry := self._entries[addr]) != len(stack):
            raise Unraisable(f"the stack has two depths at {addr:#x}")
        moves = [
            (new.local, old.copy()) for new, old in zip(entry, stack, strict=True) if not new.equals(old)
        ]
        if not all(isinstance(target, Variable) and target.is_temporary for target, _ in moves):
            raise Unraisable(f"a value stays on the stack into a handler at {addr:#x}")
        # Round a loop, one move may read what another writes.
        spares = [self._temporary(addr) for _ in moves] if addr in self._looped and len(moves) > 1 else []
        edge.body[:0] = [
            *(assign(spare, value, None) for spare, (_, value) in zip(spares, moves, strict=False)),
            *(
                assign(to, read(spares[n]) if spares else value, None)
                for n, (to, value) in enumerate(moves)
                if to
            ),
        ]
        edge.successors = [self.blocks[addr]]

    def _read(self, addr: int) -> None:
        self._stack, self._body = [node.copy() for node in self._entry(addr)], list[Statement]()
        self.blocks[addr] = block = Block(addr, self._body)
        *_, last = self._code[addr]
        for op in self._code[addr]:
            if op.targets or op.name in _ENDINGS or op.name == "switch":
                self._body.append(self._ending(op))
            else:
                self._step(op)
        is_end = last.name in (*_ENDINGS, "br", "leave")
        if not last.targets and not is_end and last.name != "switch":
            self._body.append(Statement("goto"))
        for target in (*last.targets, *([] if is_end else [self._next.get(addr, -1)])):
            if target not in self._code:
                raise Unraisable(f"the code runs into no instruction after {last.addr:#x}")
            # Each way out has a block of its own, for what it must put in the variables of the stack.
            block.successors.append(edge := Block(addr, [Statement("goto")]))
            self._arrivals[target].append((edge, [] if last.name == "leave" else self._stack))

    def _pop(self, count: int, op: Op) -> list[Expression]:
        if count > len(self._stack):
            raise Unraisable(f"the stack is empty at {op.addr:#x}")
        taken, self._stack = self._stack[len(self._stack) - count :], self._stack[: len(self._stack) - count]
        return [node.copy() for node in taken]

    def _push(self, node: Expression, op: Op) -> None:
        if node.op not in ("Const", "Literal", "Address") and (not node.variable or node.variable.in_memory):
            self._body.append(assign(temporary := self._temporary(op.addr), node, op.addr))
            node = read(temporary)
        self._stack.append(node)

    def _variable(self, op: Op) -> Variable:
        among = self.locals if "loc" in op.name else [*filter(None, [self.this]), *self.parameters]
        if not 0 <= op.number < len(among):
            raise Unraisable(f"there is no variable {op.number} at {op.addr:#x}")
        return among[int(op.number)]

    def _step(self, op: Op) -> None:
        name = op.name.partition(".")[0]
        if name in ("ldloc", "ldarg"):
            self._push(read(self._variable(op)), op)
        elif name in ("ldloca", "ldarga"):
            self._push(Expression("Address", 4, value=0, local=self._variable(op)), op)
        elif name in ("stloc", "starg"):
            self._store(self._variable(op), self._pop(1, op)[0], op)
        elif op.name in ("ldc.i4", "ldc.i8"):
            self._push(Expression("Const", int(op.name[-1]), value=int(op.number), addr=op.addr), op)
        elif name in ("dup", "pop"):
            top = self._pop(1, op)
            self._stack += top * 2 * (name == "dup")
        elif name in ("ceq", "cgt", "clt"):
            self._push(self._comparison(op, name[1:]), op)
        elif name in ("call", "callvirt", "newobj", "calli") and (member := op.member):
            count = (
                len(member.parameters or ()) + (not member.is_static and name != "newobj") + (name == "calli")
            )
            call = Expression("Call", 4, self._pop(count, op), op, addr=op.addr)
            self._emit(call, op, gives=name == "newobj" or member.type.name != "void")
        elif name in _OPERANDS:
            is_pure = name in _PURE and "ovf" not in op.name
            kind = "Literal" if name in _LITERALS else "Pure" if is_pure else "Load"
            kind = "Call" if name in (*_GIVE_NOTHING, *_MAKERS) else kind
            node = Expression(kind, 4, self._pop(_OPERANDS[name], op), op, addr=op.addr)
            self._emit(node, op, gives=name not in _GIVE_NOTHING)
        elif name not in (*_SILENT, "constrained"):
            raise Unraisable(f"{op.name} at {op.addr:#x} has no form in C#")

    def _store(self, variable: Variable, value: Expression, op: Op) -> None:
        """What the stack still holds of the variable is saved first."""
        if any(node.variable is variable for node in self._stack):
            saved = self._temporary(op.addr)
            at = max((n + 1 for n, each in enumerate(self._body) if written(each) is variable), default=0)
            self._body.insert(at, assign(saved, read(variable), op.addr))
            self._stack = [read(saved) if node.variable is variable else node for node in self._stack]
        self._body.append(assign(variable, value, op.addr))

    def _emit(self, node: Expression, op: Op, *, gives: bool) -> None:
        if gives:
            self._push(node, op)
        else:
            self._body.append(Statement("do", node, addr=op.addr))

    def _comparison(self, op: Op, relation: str) -> Expression:
        """Only equality can be turned round without knowing the types, so an order is a `Pure` that is true or not."""
        operands = self._pop(2, op)
        if relation in ("eq", "ne"):
            return Expression("Eq" if relation == "eq" else "Ne", 1, operands, addr=op.addr, is_truth=True)
        named = Op(op.addr, relation + ".un" * op.name.endswith(".un"))
        return Expression("Pure", 1, operands, named, addr=op.addr, is_truth=True)

    def _ending(self, op: Op) -> Statement:
        name = op.name.partition(".")[0]
        if name in ("br", "leave", "endfinally"):
            return Statement("goto", addr=op.addr)
        if name in ("ret", "endfilter"):
            gives = name == "endfilter" or self._method.member.type.name != "void"
            return Statement("return", self._pop(1, op)[0] if gives else None, addr=op.addr)
        if name in ("throw", "rethrow"):
            self._emit(
                Expression("Call", 0, self._pop(name == "throw", op), op, addr=op.addr), op, gives=False
            )
            return Statement("stop", addr=op.addr)
        if name == "switch":
            cases: list[tuple[int, ...] | None] = [*((number,) for number in range(len(op.targets))), None]
            return Statement("switch", self._pop(1, op)[0], addr=op.addr, cases=cases)
        if name in ("brtrue", "brfalse"):
            test = Expression("Pure", 1, self._pop(1, op), Op(op.addr, "true"), addr=op.addr, is_truth=True)
            return Statement("if", test if name == "brtrue" else negate(test), addr=op.addr)
        if name[1:] not in _RELATIONS:
            raise Unraisable(f"{op.name} at {op.addr:#x} has no form in C#")
        return Statement("if", self._comparison(op, name[1:]), addr=op.addr)


def _is_value(method: Method) -> bool:
    owner = method.member.owner
    return owner.kind == "value" or (owner.kind == "primitive" and owner.name not in ("string", "object"))
