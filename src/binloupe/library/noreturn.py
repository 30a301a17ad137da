"""Functions whose names say whether they return."""

import re

_NEVER = re.compile(
    "|".join([
        # C and POSIX
        r"_{0,2}(?:exit|Exit|quick_exit|abort|longjmp|siglongjmp|longjmp_chk|pthread_exit|thrd_exit)",
        r"v?errx?|v?errc|__assert(?:_fail|_perror_fail|_rtn|_func|2)?|__libc_(?:start_main|init|fatal)",
        r"__(?:stack_chk_fail(?:_local)?|chk_fail|fortify_fail|uClibc_main|pthread_unwind_next)",
        # C++ and Objective-C
        r"__cxa_(?:throw|rethrow|bad_cast|bad_typeid|pure_virtual|deleted_virtual|call_unexpected)",
        r"__cxa_(?:call_terminate|throw_bad_array_new_length|end_cleanup)|__clang_call_terminate",
        r"_Unwind_(?:SjLj_)?Resume|objc_exception_(?:re)?throw|(?:std::)?terminate",
        r"std::(?:__\w+::)?(?:__throw_\w+|unexpected|rethrow_exception|__glibcxx_assert_fail)",
        r"std::(?:__\w+::)?__libcpp_verbose_abort|std::_X\w+|std::_Throw_\w+_error",
        # Windows
        r"Exit(?:Process|Thread)|FatalExit|FreeLibraryAndExitThread|RtlExitUser(?:Process|Thread)",
        r"_CxxThrowException|__std_terminate|_invalid_parameter_noinfo_noreturn|_invoke_watson|_amsg_exit",
        r"_endthread(?:ex)?|__report_(?:gs|rangecheck)failure|KeBugCheck(?:Ex)?|ExRaiseStatus",
        # Runtimes that programs often import from
        r"Py_(?:Exit|FatalError|ExitStatusException)|_Py_FatalError(?:Func|Format)|PyThread_exit_thread",
        r"g_assertion_message_expr|OPENSSL_die|core::panicking::panic\w*|alloc::alloc::handle_alloc_error",
        r"runtime\.(?:gopanic|throw|fatal|fatalthrow|fatalpanic|Goexit|exit|abort)(?:\.abi0)?",
        r"runtime\.(?:goPanic\w+|panic(?:Index|Slice|Bounds|Extend)\w*|panicdottype\w|panicwrap)",
    ])
)  # fmt: skip
# These switch stacks, and so come back to their callers without a return instruction.
_ALWAYS = re.compile(r"runtime\.(?:morestack|mcall|systemstack|asmcgocall)\w*(?:\.abi0)?|__morestack")


def returns_by_name(name: str) -> bool | None:
    """None if the name does not say."""
    if _NEVER.fullmatch(name):
        return False
    return True if _ALWAYS.fullmatch(name) else None
