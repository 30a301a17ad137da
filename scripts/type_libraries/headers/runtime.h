/* What compilers call without a header: their arithmetic helpers, the C++ ABI, and `main`. */
#include <stddef.h>
#include <stdint.h>

#define NORETURN __attribute__((noreturn))

int main(int argc, char **argv, char **envp);
NORETURN void __stack_chk_fail(void);
NORETURN void __stack_chk_fail_local(void);
NORETURN void __chk_fail(void);
extern uintptr_t __stack_chk_guard;

/* Calls that _FORTIFY_SOURCE makes through builtins. `capacity` is the size of the destination. */
void *__memcpy_chk(void *dest, const void *src, size_t n, size_t capacity);
void *__memmove_chk(void *dest, const void *src, size_t n, size_t capacity);
void *__mempcpy_chk(void *dest, const void *src, size_t n, size_t capacity);
void *__memset_chk(void *s, int c, size_t n, size_t capacity);
char *__strcpy_chk(char *dest, const char *src, size_t capacity);
char *__stpcpy_chk(char *dest, const char *src, size_t capacity);
char *__strcat_chk(char *dest, const char *src, size_t capacity);
char *__strncpy_chk(char *dest, const char *src, size_t n, size_t capacity);
char *__stpncpy_chk(char *dest, const char *src, size_t n, size_t capacity);
char *__strncat_chk(char *dest, const char *src, size_t n, size_t capacity);

/* libgcc and compiler-rt name an operation by its modes: si, di and ti are 32, 64 and 128 bits wide. */
#define INTEGER_HELPERS(mode, type, unsigned_type) \
    type __div##mode##3(type a, type b); \
    type __mod##mode##3(type a, type b); \
    type __mul##mode##3(type a, type b); \
    type __ashl##mode##3(type a, int count); \
    type __ashr##mode##3(type a, int count); \
    type __divmod##mode##4(type a, type b, type *remainder); \
    type __mulo##mode##4(type a, type b, int *overflow); \
    unsigned_type __udiv##mode##3(unsigned_type a, unsigned_type b); \
    unsigned_type __umod##mode##3(unsigned_type a, unsigned_type b); \
    unsigned_type __lshr##mode##3(unsigned_type a, int count); \
    unsigned_type __udivmod##mode##4(unsigned_type a, unsigned_type b, unsigned_type *remainder); \
    int __clz##mode##2(unsigned_type a); \
    int __ctz##mode##2(unsigned_type a); \
    int __ffs##mode##2(unsigned_type a); \
    int __parity##mode##2(unsigned_type a); \
    int __popcount##mode##2(unsigned_type a); \
    CONVERSIONS(mode, type, unsigned_type, sf, float) \
    CONVERSIONS(mode, type, unsigned_type, df, double)
#define CONVERSIONS(mode, type, unsigned_type, real_mode, real) \
    FLOAT_ABI real __float##mode##real_mode(type a); \
    FLOAT_ABI real __floatun##mode##real_mode(unsigned_type a); \
    FLOAT_ABI type __fix##real_mode##mode(real a); \
    FLOAT_ABI unsigned_type __fixuns##real_mode##mode(real a);
#define FLOAT_HELPERS(mode, real) \
    FLOAT_ABI real __add##mode##3(real a, real b); \
    FLOAT_ABI real __sub##mode##3(real a, real b); \
    FLOAT_ABI real __mul##mode##3(real a, real b); \
    FLOAT_ABI real __div##mode##3(real a, real b); \
    FLOAT_ABI real __neg##mode##2(real a); \
    FLOAT_ABI int __eq##mode##2(real a, real b); \
    FLOAT_ABI int __ne##mode##2(real a, real b); \
    FLOAT_ABI int __lt##mode##2(real a, real b); \
    FLOAT_ABI int __le##mode##2(real a, real b); \
    FLOAT_ABI int __gt##mode##2(real a, real b); \
    FLOAT_ABI int __ge##mode##2(real a, real b); \
    FLOAT_ABI int __unord##mode##2(real a, real b); \
    real __powi##mode##2(real a, int power);

#if defined __arm__ && !defined __APPLE__ && !defined _WIN32
#define FLOAT_ABI __attribute__((pcs("aapcs")))
#else
#define FLOAT_ABI
#endif

INTEGER_HELPERS(si, int32_t, uint32_t)
INTEGER_HELPERS(di, int64_t, uint64_t)
/* Windows passes 128-bit values by reference. */
#if defined __SIZEOF_INT128__ && !defined _WIN32
INTEGER_HELPERS(ti, __int128, unsigned __int128)
#endif
FLOAT_HELPERS(sf, float)
FLOAT_HELPERS(df, double)
FLOAT_ABI double __extendsfdf2(float a);
FLOAT_ABI float __truncdfsf2(double a);
#if __LDBL_MANT_DIG__ == 113
FLOAT_HELPERS(tf, long double)
CONVERSIONS(si, int32_t, uint32_t, tf, long double)
CONVERSIONS(di, int64_t, uint64_t, tf, long double)
long double __extendsftf2(float a);
long double __extenddftf2(double a);
float __trunctfsf2(long double a);
double __trunctfdf2(long double a);
#endif
uint32_t __bswapsi2(uint32_t a);
uint64_t __bswapdi2(uint64_t a);
void __clear_cache(void *start, void *end);

#if defined __arm__ && !defined __APPLE__ && !defined _WIN32
/* Arm's run-time ABI. */
#define IN_REGISTERS __attribute__((annotate("value_in_regs")))
#define AEABI_FLOAT(letter, real) \
    FLOAT_ABI real __aeabi_##letter##add(real a, real b); \
    FLOAT_ABI real __aeabi_##letter##sub(real a, real b); \
    FLOAT_ABI real __aeabi_##letter##rsub(real a, real b); \
    FLOAT_ABI real __aeabi_##letter##mul(real a, real b); \
    FLOAT_ABI real __aeabi_##letter##div(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmpeq(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmplt(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmple(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmpge(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmpgt(real a, real b); \
    FLOAT_ABI int __aeabi_##letter##cmpun(real a, real b); \
    FLOAT_ABI int32_t __aeabi_##letter##2iz(real a); \
    FLOAT_ABI uint32_t __aeabi_##letter##2uiz(real a); \
    FLOAT_ABI int64_t __aeabi_##letter##2lz(real a); \
    FLOAT_ABI uint64_t __aeabi_##letter##2ulz(real a); \
    FLOAT_ABI real __aeabi_i2##letter(int32_t a); \
    FLOAT_ABI real __aeabi_ui2##letter(uint32_t a); \
    FLOAT_ABI real __aeabi_l2##letter(int64_t a); \
    FLOAT_ABI real __aeabi_ul2##letter(uint64_t a);
#define AEABI_MEMORY(alignment) \
    void __aeabi_memcpy##alignment(void *dest, const void *src, size_t n); \
    void __aeabi_memmove##alignment(void *dest, const void *src, size_t n); \
    void __aeabi_memset##alignment(void *dest, size_t n, int c); \
    void __aeabi_memclr##alignment(void *dest, size_t n);
AEABI_FLOAT(f, float)
AEABI_FLOAT(d, double)
AEABI_MEMORY()
AEABI_MEMORY(4)
AEABI_MEMORY(8)
FLOAT_ABI double __aeabi_f2d(float a);
FLOAT_ABI float __aeabi_d2f(double a);
int32_t __aeabi_idiv(int32_t a, int32_t b);
uint32_t __aeabi_uidiv(uint32_t a, uint32_t b);
/* The quotient is the low half, and the remainder the high one. */
uint64_t __aeabi_idivmod(int32_t a, int32_t b);
uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b);
typedef struct { int64_t quot, rem; } __aeabi_ldiv_t;
typedef struct { uint64_t quot, rem; } __aeabi_uldiv_t;
IN_REGISTERS __aeabi_ldiv_t __aeabi_ldivmod(int64_t a, int64_t b);
IN_REGISTERS __aeabi_uldiv_t __aeabi_uldivmod(uint64_t a, uint64_t b);
int64_t __aeabi_lmul(int64_t a, int64_t b);
int64_t __aeabi_llsl(int64_t a, int count);
int64_t __aeabi_lasr(int64_t a, int count);
uint64_t __aeabi_llsr(uint64_t a, int count);
int __aeabi_lcmp(int64_t a, int64_t b);
int __aeabi_ulcmp(uint64_t a, uint64_t b);
void *__aeabi_read_tp(void);
int __aeabi_atexit(void *object, void (*destructor)(void *), void *dso_handle);
NORETURN void __cxa_end_cleanup(void);
#endif

/* The Itanium C++ ABI, which MinGW follows too. */
int __cxa_atexit(void (*destructor)(void *), void *object, void *dso_handle);
int __cxa_thread_atexit(void (*destructor)(void *), void *object, void *dso_handle);
void __cxa_finalize(void *dso_handle);
void *__cxa_allocate_exception(size_t size);
void __cxa_free_exception(void *exception);
NORETURN void __cxa_throw(void *exception, void *type_info, void (*destructor)(void *));
NORETURN void __cxa_rethrow(void);
void *__cxa_begin_catch(void *exception);
void *__cxa_get_exception_ptr(void *exception);
void __cxa_end_catch(void);
void *__cxa_current_exception_type(void);
void *__cxa_get_globals(void);
int __cxa_guard_acquire(void *guard);
void __cxa_guard_release(void *guard);
void __cxa_guard_abort(void *guard);
NORETURN void __cxa_pure_virtual(void);
NORETURN void __cxa_deleted_virtual(void);
NORETURN void __cxa_bad_cast(void);
NORETURN void __cxa_bad_typeid(void);
NORETURN void __cxa_throw_bad_array_new_length(void);
NORETURN void __cxa_call_unexpected(void *exception);
NORETURN void __cxa_call_terminate(void *exception);
NORETURN void __clang_call_terminate(void *exception);
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);
void *__dynamic_cast(const void *object, const void *from_type, const void *to_type, ptrdiff_t offset_hint);
NORETURN void _Unwind_Resume(void *exception);
int _Unwind_RaiseException(void *exception);
void _Unwind_DeleteException(void *exception);
int _Unwind_Backtrace(int (*trace)(void *context, void *argument), void *argument);
uintptr_t _Unwind_GetIP(void *context);
void *__emutls_get_address(void *control);
NORETURN void _ZSt9terminatev(void);
NORETURN void _ZSt17__throw_bad_allocv(void);
NORETURN void _ZSt16__throw_bad_castv(void);
NORETURN void _ZSt25__throw_bad_function_callv(void);
NORETURN void _ZSt28__throw_bad_array_new_lengthv(void);
NORETURN void _ZSt19__throw_logic_errorPKc(const char *message);
NORETURN void _ZSt20__throw_length_errorPKc(const char *message);
NORETURN void _ZSt20__throw_out_of_rangePKc(const char *message);
NORETURN void _ZSt24__throw_out_of_range_fmtPKcz(const char *format, ...);
NORETURN void _ZSt20__throw_system_errori(int error);

/* `new` and `delete`, of objects and of arrays. A name ends in how size_t is mangled. */
#define NEW_AND_DELETE(create, destroy, letter) \
    void *_Z##create##letter(size_t size); \
    void *_Z##create##letter##RKSt9nothrow_t(size_t size, const void *nothrow); \
    void *_Z##create##letter##St11align_val_t(size_t size, size_t alignment); \
    void _Z##destroy##Pv(void *pointer); \
    void _Z##destroy##Pv##letter(void *pointer, size_t size); \
    void _Z##destroy##PvSt11align_val_t(void *pointer, size_t alignment); \
    void _Z##destroy##Pv##letter##St11align_val_t(void *pointer, size_t size, size_t alignment);
#define BOTH_KINDS(letter) NEW_AND_DELETE(nw, dl, letter) NEW_AND_DELETE(na, da, letter)
BOTH_KINDS(j)
BOTH_KINDS(m)
BOTH_KINDS(y)
