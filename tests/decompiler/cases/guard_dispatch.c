struct ops { int (*first)(int); int (*second)(void *, int); };

__declspec(dllexport) int run(struct ops *o, int n) { return o->second(o, n + 1) + o->first(7); }

/* What the C runtime would supply. */
__asm__(".text\n"
        "plain_dispatch: jmp *%rax\n"
        "plain_check: ret\n"
        ".section .00cfg,\"dr\"\n"
        ".globl __guard_check_icall_fptr, __guard_dispatch_icall_fptr, _load_config_used\n"
        "__guard_check_icall_fptr: .quad plain_check\n"
        "__guard_dispatch_icall_fptr: .quad plain_dispatch\n"
        ".section .rdata,\"dr\"\n"
        ".p2align 3\n"
        "_load_config_used: .long 256\n"
        ".fill 108,1,0\n"
        ".quad __guard_check_icall_fptr, __guard_dispatch_icall_fptr, __guard_fids_table, __guard_fids_count\n"
        ".long __guard_flags\n"
        ".fill 108,1,0\n"
        ".text\n");
