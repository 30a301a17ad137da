"""The errors that binloupe reports. Each has a stable code, a cause and, where there is one, a next step."""

from enum import StrEnum


class Code(StrEnum):
    """Stable identifiers that programs can act on."""

    BAD_ARGUMENT = "bad_argument"
    FILE_NOT_FOUND = "file_not_found"
    NOT_A_FILE = "not_a_file"
    UNREADABLE = "unreadable"
    EMPTY_FILE = "empty_file"
    TOO_LARGE = "too_large"
    UNKNOWN_FORMAT = "unknown_format"
    DAMAGED = "damaged"
    UNSUPPORTED = "unsupported"
    MISSING_EXTRA = "missing_extra"
    BAD_RULE = "bad_rule"
    BAD_DATA = "bad_data"
    WRONG_PASSWORD = "wrong_password"
    NETWORK = "network"
    PATH_DENIED = "path_denied"
    UNKNOWN_BINARY = "unknown_binary"
    UNKNOWN_TARGET = "unknown_target"
    UNKNOWN_JOB = "unknown_job"
    AMBIGUOUS = "ambiguous"
    UNMAPPED = "unmapped"
    NOT_A_FUNCTION = "not_a_function"
    BAD_NAME = "bad_name"
    DUPLICATE_NAME = "duplicate_name"
    BAD_DECLARATION = "bad_declaration"
    CONFLICT = "conflict"
    DECOMPILE_FAILED = "decompile_failed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    WORKER_CRASHED = "worker_crashed"
    CANCELLED = "cancelled"
    BUSY = "busy"
    BAD_SETTING = "bad_setting"
    STORAGE = "storage"
    INTERNAL = "internal"


class BinloupeError(Exception):
    """The root of every error that binloupe raises on purpose."""

    def __init__(self, code: Code, message: str, hint: str = "") -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()
