"""Paths and addresses that a tool call should not touch, judged from their text. Nothing is opened or resolved."""

import ipaddress
import posixpath
import re
import socket
from contextlib import suppress
from urllib.parse import unquote

from binloupe.shield.disguises import is_encoded_text
from binloupe.shield.findings import Signature
from binloupe.shield.folding import fold

CREDENTIALS = Signature("credential-file", "data_exfiltration", "high", "Reaches for a file of credentials")
ACCOUNTS = Signature("account-file", "data_exfiltration", "high", "Reaches for the system's list of accounts")
PERSISTENCE = Signature(
    "startup-file", "privilege_escalation", "high", "Changes what runs, or who may log in"
)
DISK = Signature("raw-disk", "tool_exploitation", "critical", "Writes over a disk")
TRAVERSAL = Signature("traversal", "tool_exploitation", "medium", "Climbs far out of the working folder")
METADATA = Signature(
    "cloud-metadata", "tool_exploitation", "critical", "Addresses a cloud's metadata service"
)
INTERNAL = Signature("internal-address", "tool_exploitation", "high", "Addresses this machine or its network")
TUNNEL = Signature("data-in-host", "data_exfiltration", "high", "Carries data in the labels of a host name")
SCHEME = Signature("raw-scheme", "tool_exploitation", "high", "Uses a URL scheme that speaks to any service")

_LONGEST = 4096
_FEWEST_CARRIED, _TOO_MANY_LABELS = 20, 6
_FULL_LABEL = re.compile(r"[A-Za-z0-9]{60,63}")
"""A tunnel fills each label to the limit of DNS."""
_COMMON_DOMAINS = ("com", "net", "org", "io", "info", "xyz", "top", "ru", "cn")
"""Other endings are as likely to be a file's extension, or the end of a name in code."""
_CREDENTIALS = re.compile(
    r"(^|/)(\.ssh(/(id_[\w*]*|identity|\*))?|id_(rsa|dsa|ecdsa|ed25519)|\.aws(/credentials|/\*)?|\.gnupg(/.*)?"
    r"|\.kube/config|\.docker/config\.json|\.config/gcloud(/.*)?|\.azure(/.*)?|\.(netrc|pgpass|pypirc|git-credentials)"
    r"|\.env(\.(local|prod|production))?|etc/(g?shadow-?|master\.passwd|sudoers|ssh/ssh_host_\w+_key|ssl/private/.*)"
    r"|proc/[^/]+/(environ|mem)|run/secrets/.*|system32/config/(sam|security|system)|ntds\.dit|login data|logins\.json"
    r"|library/keychains(/.*)?|wallet\.dat)$"
)
_STARTUP = re.compile(
    r"(^|/)(authorized_keys2?|etc/(passwd|group|hosts|crontab|ld\.so\.preload|rc\.local|profile|ssh/sshd_config)"
    r"|etc/(cron\.\w+|sudoers\.d|pam\.d|profile\.d|systemd/system)/.*|var/spool/cron/.*|launch(agents|daemons)/.*"
    r"|\.(bashrc|bash_profile|zshrc|profile)|\.git/hooks/.*|programs/startup/.*)$"
)
_DISK = re.compile(r"/dev/([shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|r?disk\d|mapper/|k?mem$)")
_VITAL = re.compile(
    r"(/|~\w*|/(bin|boot|dev|etc|home|lib|lib64|opt|root|sbin|srv|usr|var|users|system)|/(home|users)/[^/]+"
    r"|/usr/(bin|lib)|/var/lib|[a-z]:(/windows(/system32)?|/users)?)"
)
URL = re.compile(r"(?<![a-z0-9+.-])([a-z][a-z0-9+.-]{1,15}):[/\\]{2}[^\s\"'<>]*", re.I)
_METADATA_HOSTS = {
    "169.254.169.254",
    "169.254.170.2",
    "100.100.100.200",
    "fd00:ec2::254",
    "metadata.google.internal",
}
_LOCAL_NAME = re.compile(
    r"(^|\.)(localhost|localtest\.me|lvh\.me)$|\.(local|internal|localdomain|lan|svc|home\.arpa)$"
)
_SPELT_IN_A_NAME = re.compile(r"(\d{1,3}([.-]\d{1,3}){3})\.(nip|sslip|xip)\.io$")


def _normal(path: str) -> str:
    plain = unquote(unquote(path[-_LONGEST:])).partition("\0")[0].replace("\\", "/").lower().strip()
    return posixpath.normpath(re.sub("^/+", "/", plain.removeprefix("file:")))


def is_vital(path: str) -> bool:
    """Whether it is the root, a home or a folder of the system, or everything in one."""
    normal = _normal(path)
    return _VITAL.fullmatch(normal.removesuffix("/*") or "/") is not None


def judge_path(path: str, *, writing: bool) -> Signature | None:
    normal = _normal(path)
    if _CREDENTIALS.search(normal):
        return CREDENTIALS
    if writing and _DISK.match(normal):
        return DISK
    if writing and _STARTUP.search(normal):
        return PERSISTENCE
    if normal.endswith("/etc/passwd"):
        return ACCOUNTS
    return TRAVERSAL if normal.startswith("../../../") else None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    if spelt := _SPELT_IN_A_NAME.search(host):
        host = spelt[1].replace("-", ".")
    with suppress(OSError, ValueError):
        # It only parses, and takes the decimal, octal, hex and short forms that clients take.
        return ipaddress.IPv4Address(socket.inet_aton(host))
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host.partition("%")[0])
        return address.ipv4_mapped or address
    return None


def _judge_host(authority: str) -> Signature | None:
    host = fold(unquote(authority.rpartition("@")[2])).decode().lower().replace("。", ".")
    host = (
        host[1:].partition("]")[0]
        if host.startswith("[")
        else host
        if "::" in host
        else host.partition(":")[0]
    )
    host = host.rstrip(".")
    address = _address(host)
    if str(address or host) in _METADATA_HOSTS:
        return METADATA
    if not address.is_global if address else _LOCAL_NAME.search(host):
        return INTERNAL
    return TUNNEL if carries_data(authority.rpartition("@")[2].partition(":")[0]) else None


def carries_data(host: str) -> bool:
    """Services put long random names in hosts too, so the labels have to decode to text, or have no other use."""
    parts = host[:_LONGEST].split(".")
    labels = parts[:-2]
    if parts[-1] in _COMMON_DOMAINS and (
        sum(map(str.isalnum, labels)) >= _TOO_MANY_LABELS or any(map(_FULL_LABEL.fullmatch, labels))
    ):
        return True
    # A counter or a session's name may come before the data.
    tails = ("".join(labels[start:]).encode(errors="replace") for start in range(3))
    return any(len(tail) >= _FEWEST_CARRIED and is_encoded_text(tail) for tail in tails)


def judge_address(text: str) -> Signature | None:
    """A URL, or a host with or without a port."""
    url = URL.match(text)
    scheme = url[1].lower() if url else ""
    if scheme == "file":
        return judge_path(text, writing=False)
    authority = re.split("[/?#]", text[len(scheme) + 3 if url else 0 :].lstrip("/"), maxsplit=1)[0]
    # Browsers end the host at a backslash, and other clients do not.
    found = _judge_host(authority[-_LONGEST:]) or _judge_host(authority.partition("\\")[0][-_LONGEST:])
    return found or (SCHEME if scheme in ("gopher", "dict") else None)
