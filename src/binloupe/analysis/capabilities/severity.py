"""How much attention a capability deserves, for rules that do not say so themselves."""

from binloupe.model.capabilities import Severity

META_KEY = "binloupe/severity"

_BY_NAME: dict[str, Severity] = {
    "use process replacement": "high",
    "inject pe": "high",
    "inject dll": "high",
    "patch Antimalware Scan Interface function": "high",
    "delete volume shadow copies": "high",
    "overwrite Master Boot Record (MBR)": "high",
    "process ghostly hollowing": "high",
    "allocate or change RWX memory": "low",
    "add value to global atom table": "low",
    "execute shell command and capture output": "low",
}
# Compilers, runtimes and crash reporters do much of what is filed under anti-analysis, so that is only low.
_BY_NAMESPACE: dict[str, Severity] = {
    "anti-analysis": "low",
    "anti-analysis/anti-av": "medium",
    "anti-analysis/anti-forensic": "medium",
    "anti-analysis/packer": "medium",
    "anti-analysis/packer/generic": "low",
    "collection": "low",
    "collection/browser": "medium",
    "collection/file-managers": "medium",
    "collection/keylog": "medium",
    "collection/password-manager": "medium",
    "communication/c2": "medium",
    "communication/c2/file-transfer": "low",
    "exploitation": "low",
    "host-interaction/bootloader": "low",
    "host-interaction/driver": "low",
    "host-interaction/firewall": "low",
    "host-interaction/process/dump": "low",
    "host-interaction/process/inject": "medium",
    "host-interaction/service": "low",
    "host-interaction/uac/bypass": "medium",
    "impact": "medium",
    "load-code/shellcode": "low",
    "malware-family": "high",
    "persistence": "medium",
}


def severity_of(name: str, namespace: str) -> Severity:
    """The most specific namespace decides."""
    while namespace and namespace not in _BY_NAMESPACE:
        namespace = namespace.rpartition("/")[0]
    return _BY_NAME.get(name) or _BY_NAMESPACE.get(namespace, "info")
