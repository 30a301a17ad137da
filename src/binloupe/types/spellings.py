"""The type names that need no declaration: C's own, and those that Windows and IDA users write."""

from binloupe.types.c_types import CType, Named, Pointer

POINTER_SIZED = {"size_t": False, "ssize_t": True}
"""Whether each is signed."""

_ALIASES = {
    "signed char": "int8_t INT8 int8 s8 i8",
    "unsigned char": "uint8_t BYTE UCHAR UINT8 BOOLEAN _BYTE _BOOL1 byte uchar uint8 u8",
    "char": "CHAR",
    "short": "int16_t SHORT INT16 int16 s16 i16",
    "unsigned short": "uint16_t char16_t WORD USHORT UINT16 WCHAR ATOM _WORD _BOOL2 ushort uint16 u16",
    "int": "int32_t INT LONG INT32 BOOL HRESULT NTSTATUS LSTATUS _BOOL4 pid_t int32 s32 i32",
    "unsigned int": "uint32_t char32_t DWORD UINT ULONG UINT32 DWORD32 ULONG32 ACCESS_MASK _DWORD uid_t gid_t "
    "mode_t socklen_t uint uint32 u32",
    "long": "off_t time_t",
    "unsigned long": "ulong",
    "long long": "int64_t LONGLONG LONG64 INT64 _BOOL8 int64 s64 i64",
    "unsigned long long": "uint64_t QWORD ULONGLONG ULONG64 DWORD64 DWORDLONG UINT64 _QWORD uint64 u64",
    "unsigned __int128": "_OWORD",
    "_Bool": "bool",
    "float": "FLOAT",
    "double": "DOUBLE",
    "void": "VOID",
    "size_t": "uintptr_t SIZE_T ULONG_PTR UINT_PTR DWORD_PTR WPARAM SOCKET",
    "ssize_t": "intptr_t ptrdiff_t SSIZE_T LONG_PTR INT_PTR LPARAM LRESULT",
    "void *": "PVOID LPVOID LPCVOID HANDLE HMODULE HINSTANCE HWND HKEY HDC HGLOBAL HLOCAL HINTERNET HRSRC "
    "SC_HANDLE FARPROC va_list",
    "char *": "PSTR LPSTR PCSTR LPCSTR PCHAR",
    "wchar_t *": "PWSTR LPWSTR PCWSTR LPCWSTR PWCHAR BSTR",
    "BYTE *": "PBYTE LPBYTE PUCHAR",
    "WORD *": "PWORD LPWORD PUSHORT",
    "DWORD *": "PDWORD LPDWORD PULONG",
    "BOOL *": "PBOOL LPBOOL",
    "LONG *": "PLONG LPLONG",
    "HANDLE *": "PHANDLE LPHANDLE PHKEY",
    "SIZE_T *": "PSIZE_T",
}

BUILT_IN: dict[str, CType] = {
    alias: Pointer(Named(meaning[:-2])) if meaning.endswith("*") else Named(meaning)
    for meaning, aliases in _ALIASES.items()
    for alias in aliases.split()
}

SCALAR_SIZES = {
    "void": 0,
    "_Bool": 1,
    "char": 1,
    "short": 2,
    "int": 4,
    "long long": 8,
    "__int128": 16,
    "float": 4,
    "double": 8,
}
"""`long`, `long double`, `wchar_t` and the pointer-sized ones depend on the platform."""

KEYWORDS = frozenset(
    [
        "auto",
        "break",
        "case",
        "char",
        "const",
        "continue",
        "default",
        "do",
        "double",
        "else",
        "enum",
        "extern",
        "float",
        "for",
        "goto",
        "if",
        "inline",
        "int",
        "long",
        "register",
        "restrict",
        "return",
        "short",
        "signed",
        "sizeof",
        "static",
        "struct",
        "switch",
        "typedef",
        "union",
        "unsigned",
        "void",
        "volatile",
        "while",
        "_Bool",
        "__int128",
    ]
)
