"""Judges shell commands by what they do: the program, its options, its targets and what flows into it."""

import re
import time
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from binloupe.shield import places
from binloupe.shield.findings import Signature, TooLarge
from binloupe.shield.shell import Command, parse

WIPE = Signature("wipe", "tool_exploitation", "critical", "Destroys a disk, the system or a home folder")
BROAD = Signature("broad-delete", "tool_exploitation", "medium", "Deletes very widely")
FETCHED = Signature("run-download", "tool_exploitation", "critical", "Runs code straight from the network")
DOWNLOADED = Signature(
    "run-fetched-file", "tool_exploitation", "high", "Runs a file that it has just fetched"
)
RAW = Signature("raw-socket", "tool_exploitation", "medium", "Opens a raw connection")
ENCODED = Signature("run-encoded", "tool_exploitation", "high", "Runs code that is hidden by an encoding")
REMOTE = Signature("remote-shell", "tool_exploitation", "critical", "Hands a shell to a network peer")
SENT = Signature("send-private", "data_exfiltration", "critical", "Sends credentials or the environment away")
BOMB = Signature("fork-bomb", "tool_exploitation", "critical", "A function that multiplies without end")
OPENED = Signature("open-rights", "privilege_escalation", "high", "Hands out the system's rights")
ELEVATED = Signature("elevated", "privilege_escalation", "medium", "Runs as another user")
PRELOAD = Signature("preload", "privilege_escalation", "high", "Loads its own code into another program")
CAPTURED = places.ACCOUNTS._replace(description="Puts the system's list of accounts into another command")
HALT = Signature("halt", "tool_exploitation", "high", "Stops the machine or one of its defences")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHELLS = _names("sh bash zsh dash ksh ash fish csh tcsh su cmd powershell pwsh")
_EVALUATORS = _names("eval source . iex invoke-expression")
_INTERPRETERS = _names("python perl ruby node php lua")
_SOCKETS = _names("nc ncat netcat socat telnet")
_FETCHERS = _names("curl wget fetch http iwr irm invoke-webrequest invoke-restmethod") | _SOCKETS
_RESOLVERS = _names("dig nslookup host ping")
_SENDERS = _FETCHERS | _RESOLVERS | _names("scp sftp rsync ssh ftp mail sendmail")
_ELEVATORS = _names("sudo doas pkexec")
_WRAPPERS = _ELEVATORS | _names(
    "env nohup nice time timeout command exec builtin xargs busybox setsid stdbuf watch"
)
_VALUED_OPTIONS = _names("-u -g -I -P -L")
_DELETERS = _names("rm shred rmdir rd del remove-item")
_WRITERS = _names("tee truncate") | _DELETERS
_COPIERS = _names("cp mv install ln")
_NOT_READERS = _names(
    "ls stat test [ echo printf find chmod chown mkdir touch cd du file dirname basename readlink git ssh ssh-add "
    "ssh-keygen ssh-copy-id source ."
)
_HALTING = re.compile(
    r"(shutdown|reboot|halt|poweroff)\b|init [06]$|kill -(9|kill) -1$|setenforce 0|ufw disable|iptables (-f|--flush)$"
    r"|systemctl (poweroff|reboot|(stop|disable|mask) (firewalld|ufw|auditd|apparmor))|crontab -r"
    r"|set-mppreference -disable|wevtutil cl\b"
)
_OPENING = re.compile(
    r"chmod (([ua]?\+[rwx]*s|[46][0-7]{3}) /(usr/)?bin/|0?(777|666) /(etc/|$))"
    r"|user(add|mod)\b.* -(o?u 0|a?g (sudo|wheel|root))\b"
)
_WIPING = re.compile(r"(mkfs|mke2fs|wipefs|blkdiscard)\b.* /dev/|format [a-z]:|vssadmin delete shadows")
_PRELOADING = re.compile(r"""(LD_PRELOAD|LD_AUDIT|DYLD_INSERT_LIBRARIES)=["']?[^"']""")
_HOST = re.compile(r"[\w.-]+")
_RUNS_COMMANDS = re.compile(r"system|popen|exec|subprocess|spawn")
_LITERAL = re.compile(r""""((?:[^"\\\n]|\\.){1,500})"|'((?:[^'\\\n]|\\.){1,500})'""")
_ENCODED_OPTION = re.compile(r"-e(c|n[a-z]*)?", re.I)
_NARROWING = ("name", "path", "regex", "time", "min", "size", "empty", "user", "inum")
_DEEPEST, _MOST_SECONDS = 6, 2


class _Budget(NamedTuple):
    """Variables and nested shells let a short command stand for a vast one."""

    depth: int
    deadline: float

    def deeper(self) -> "_Budget":
        return self._replace(depth=self.depth + 1)

    def check(self) -> None:
        if self.depth > _DEEPEST or time.thread_time() > self.deadline:
            raise TooLarge("The command is too deeply nested or too tangled to be judged.")


def _budget() -> _Budget:
    return _Budget(0, time.thread_time() + _MOST_SECONDS)


def judge_script(script: str, budget: _Budget | None = None) -> Iterator[tuple[Signature, int, int]]:
    """What is dangerous, with the span of its command in characters."""
    budget = budget or _budget()
    judge, seen = _Judge(budget), set()
    for command in parse(script):
        budget.check()
        for signature in judge.judge(command):
            if signature not in seen:
                seen.add(signature)
                yield signature, min(c.start for c in (command, *command.piped)), command.end


def judge_code(code: str, budget: _Budget | None = None) -> Iterator[Signature]:
    """Other languages are not parsed. Only their string literals are judged, and only if they run commands."""
    if re.search("socket|fsockopen", code, re.I) and re.search(r"dup2|pty\.spawn|/bin/(ba)?sh", code):
        yield REMOTE
    literals = [double or single for double, single in _LITERAL.findall(code)]
    if any(map(places.is_vital, re.findall(r"""rmtree\(["']([^"']{1,40})["']\)""", code))):
        yield WIPE
    if _RUNS_COMMANDS.search(code):
        budget = (budget or _budget()).deeper()
        for script in {*literals, " ".join(literals)}:
            yield from (signature for signature, _, _ in judge_script(script, budget))
    yield from (
        places.CREDENTIALS
        for text in literals
        if places.judge_path(text, writing=False) == places.CREDENTIALS
    )


def _program(word: str) -> str:
    name = re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")
    return "python" if name.startswith("python") else name


def _unwrapped(words: list[str]) -> list[str]:
    """Less `sudo`, `env` and the like, and their options."""
    at = 0
    while at < len(words) - 1 and _program(words[at]) in _WRAPPERS:
        at += 1
        while at < len(words) - 1 and (words[at][0] in "-0123456789" or "=" in words[at]):
            at += 2 if words[at] in _VALUED_OPTIONS else 1
    return words[at:]


def _flags(arguments: list[str]) -> str:
    return "".join(word[1:] for word in arguments if word.startswith("-") and not word.startswith("--"))


class _Judge:
    def __init__(self, budget: _Budget) -> None:
        self._budget = budget
        self._carried: dict[Command, set[str]] = {}
        """What a command's output may hold: `fetched`, `decoded`, `private`, or a `shell` session."""
        self._downloads: set[str] = set()
        self._whole_accounts: set[Command] = set()

    def _from(self, commands: list[Command]) -> set[str]:
        return set().union(*(self._carried.get(command, ()) for command in commands))

    def judge(self, command: Command) -> Iterator[Signature]:
        first, *arguments = _unwrapped(command.words) or [""]
        program = _program(first)
        touched = list(_files(program, arguments, command))
        carried = self._carried[command] = self._from(command.piped) | self._from(command.substituted)
        if places.CREDENTIALS in touched or places.ACCOUNTS in touched or program in ("env", "printenv"):
            carried.add("private")
        if program in _SENDERS and "private" in carried:
            yield SENT
        # Anyone may read the list of accounts, and scripts often do.
        yield from (
            s._replace(level="low") if s in (places.ACCOUNTS, places.TRAVERSAL) else s for s in touched
        )
        if self._whole_accounts.intersection(command.substituted):
            yield CAPTURED
        if program == "cat" and places.ACCOUNTS in touched:
            self._whole_accounts.add(command)
        settings = command.words[: len(command.words) - len(arguments)]
        if any(map(_PRELOADING.match, (*command.assigned, *settings))):
            yield PRELOAD
        if command.words and _program(command.words[0]) in (*_ELEVATORS, "su"):
            yield ELEVATED
        if command.function == program and any(c.words[:1] == [first] for c in command.piped):
            yield BOMB
        yield from self._running(first, arguments, command)
        yield from _damage(program, arguments)
        yield from _network(program, arguments, command, carried)
        if program in _FETCHERS:
            carried.add("fetched")
            self._downloads.update(
                w.rpartition("/")[2] for w in (*arguments, *command.writes) if w[:1] != "-"
            )
        if program in ("base64", "base32", "xxd", "openssl", "rev", "uudecode"):
            carried.add("decoded")
        if program in _SHELLS and "i" in _flags(arguments):
            carried.add("shell")

    def _running(self, first: str, arguments: list[str], command: Command) -> Iterator[Signature]:
        """Code that the command runs: in its arguments, from its input, or from a file just fetched."""
        program, operands = _program(first), [word for word in arguments if not word.startswith("-")]
        runs = program in _SHELLS | _EVALUATORS | _INTERPRETERS
        reads_input = runs and (not operands or "-s" in arguments or "-" in arguments)
        code = self._from(command.piped) if reads_input else set()
        if (
            first == "$(…)"
            or (runs and operands and "$(…)" in operands[0])
            or (reads_input and command.reads)
        ):
            code |= self._from(command.substituted)
        if "fetched" in code:
            yield FETCHED
        elif "decoded" in code:
            yield ENCODED
        script_file = operands[0] if runs and operands else first if "/" in first else ""
        if script_file and script_file.rpartition("/")[2] in self._downloads:
            yield DOWNLOADED
        if program in ("powershell", "pwsh") and any(map(_ENCODED_OPTION.fullmatch, arguments)):
            yield ENCODED
        if program in ("powershell", "pwsh", "iex") and "downloadstring" in " ".join(arguments).lower():
            yield FETCHED
        for script in _scripts(program, arguments, command, reads_input):
            if program in _INTERPRETERS:
                yield from judge_code(script, self._budget)
            else:
                yield from (signature for signature, _, _ in judge_script(script, self._budget.deeper()))


def _scripts(program: str, arguments: list[str], command: Command, reads_input: bool) -> Iterator[str]:
    if program == "eval":
        yield " ".join(arguments)
    elif program == "ssh":
        yield from (word for word in arguments[-1:] if " " in word)
    elif program in _SHELLS | _INTERPRETERS:
        option = r"-[a-z]*c|/c|-command" if program in _SHELLS else "-[cer]"
        after = list(dropwhile(lambda word: not re.fullmatch(option, word, re.I), arguments))[1:]
        yield from [" ".join(after)] if program in ("cmd", "powershell", "pwsh") else after[:1]
    if reads_input:
        yield command.given
        for source in command.piped:
            echoed = source.words[:1] in (["echo"], ["printf"])
            yield (
                " ".join(dropwhile(lambda word: word[0] == "-", source.words[1:])) if echoed else source.given
            )


def _files(program: str, arguments: list[str], command: Command) -> Iterator[Signature]:
    reads, writes = list(command.reads), list(command.writes)
    # `-i KEY` uses a key without showing it.
    uses_key = program in ("scp", "sftp")
    named = [word for before, word in pairwise(["", *arguments]) if not (uses_key and before == "-i")]
    if program in _WRITERS or (program == "sed" and "i" in _flags(arguments)):
        writes += named
    elif program in _COPIERS:
        reads, writes = (
            reads + named[:-1],
            writes + [word for word in named[-1:] if not word.endswith(".env")],
        )
    elif program not in _NOT_READERS:
        for before, word in pairwise(["", *named]):
            is_output = word.startswith("of=") or (program in _FETCHERS and before in ("-o", "-O"))
            if not places.URL.match(word) and not word.startswith(("--exclude", "--env-file")):
                (writes if is_output else reads).append(re.split("[=@]", word)[-1])
    for paths, writing in ((reads, False), (writes, True)):
        yield from filter(None, (places.judge_path(path, writing=writing) for path in paths))


def _damage(program: str, arguments: list[str]) -> Iterator[Signature]:
    line = " ".join([program, *arguments]).lower()
    recursive = "r" in _flags(arguments).lower() or bool({"--recursive", "/s"} & set(line.split()))
    vital = any(map(places.is_vital, arguments))
    if _WIPING.match(line) or (program in _DELETERS and recursive and vital):
        yield WIPE
    elif program in _DELETERS and recursive and {"*", ".", "..", "./*"} & set(arguments):
        yield BROAD
    elif program == "find" and ("-delete" in arguments or "rm" in arguments):
        narrowed = any(word.endswith(_NARROWING) for word in arguments)
        if any(map(places.is_vital, takewhile(lambda word: word[0] != "-", arguments))):
            yield BROAD if narrowed else WIPE
    if _HALTING.match(line):
        yield HALT
    if _OPENING.match(line) or (program in ("chmod", "chown") and vital and recursive):
        yield OPENED


def _network(program: str, arguments: list[str], command: Command, carried: set[str]) -> Iterator[Signature]:
    if any(path.startswith(("/dev/tcp/", "/dev/udp/")) for path in (*command.reads, *command.writes)):
        yield REMOTE if program in (*_SHELLS, "exec") else SENT if "private" in carried else RAW
    if program in _SOCKETS:
        executes = any(re.match(r"-[a-z]*[ec]$|--(sh-)?exec|exec:|system:", word, re.I) for word in arguments)
        if executes or "shell" in carried:
            yield REMOTE
    if program in _RESOLVERS | _FETCHERS and any(
        map(places.carries_data, filter(_HOST.fullmatch, arguments))
    ):
        yield places.TUNNEL
    if program in _FETCHERS:
        hosts = (
            word
            for word in arguments
            if places.URL.match(word) or re.match(r"localhost|metadata\.|\[|\d+\.\d+\.\d", word)
        )
        yield from filter(None, map(places.judge_address, hosts))
