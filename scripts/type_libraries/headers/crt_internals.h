/* What Microsoft's runtimes export for start-up code and for the compiler, and MinGW-w64's headers do not declare. */
#ifdef _WIN64
#define MANGLED(wide, narrow) __asm__(wide)
#elif defined __i386__
#define MANGLED(wide, narrow) __asm__("_" narrow)
#else
#define MANGLED(wide, narrow) __asm__(narrow)
#endif

void *new_object(size_t size) MANGLED("??2@YAPEAX_K@Z", "??2@YAPAXI@Z");
void *new_array(size_t size) MANGLED("??_U@YAPEAX_K@Z", "??_U@YAPAXI@Z");
void delete_object(void *pointer) MANGLED("??3@YAXPEAX@Z", "??3@YAXPAX@Z");
void delete_sized(void *pointer, size_t size) MANGLED("??3@YAXPEAX_K@Z", "??3@YAXPAXI@Z");
void delete_array(void *pointer) MANGLED("??_V@YAXPEAX@Z", "??_V@YAXPAX@Z");
_Noreturn void end_program(void) MANGLED("?terminate@@YAXXZ", "?terminate@@YAXXZ");
_Noreturn void too_long(const char *message) MANGLED("?_Xlength_error@std@@YAXPEBD@Z", "?_Xlength_error@std@@YAXPBD@Z");
_Noreturn void out_of_range(const char *message) MANGLED("?_Xout_of_range@std@@YAXPEBD@Z", "?_Xout_of_range@std@@YAXPBD@Z");

int wmain(int argc, wchar_t **argv, wchar_t **envp);
int main_arguments(int *argc, char ***argv, char ***envp, int wildcards, void *startup)
    MANGLED("__getmainargs", "__getmainargs");
int wide_main_arguments(int *argc, wchar_t ***argv, wchar_t ***envp, int wildcards, void *startup)
    MANGLED("__wgetmainargs", "__wgetmainargs");
void set_type(int type) MANGLED("__set_app_type", "__set_app_type");
int *__p__commode(void);
void _lock(int number);
void _unlock(int number);
void *__dllonexit(int (*function)(void), void ***start, void ***end);
int _XcptFilter(unsigned long code, void *pointers);
int _seh_filter_exe(unsigned long code, void *pointers);
int _seh_filter_dll(unsigned long code, void *pointers);
int _set_new_mode(int mode);
int _callnewh(size_t size);
void *_malloc_base(size_t size);
void *_calloc_base(size_t count, size_t size);
void *_realloc_base(void *block, size_t size);
void _free_base(void *block);
int rand_s(unsigned int *value);
int _get_stream_buffer_pointers(FILE *stream, char ***base, char ***next, int **count);
short _dclass(double value);
short _fdclass(float value);
int _dsign(double value);
int _fdsign(float value);

_Noreturn void __stdcall _CxxThrowException(void *object, void *throw_info);
_Noreturn void terminate(void);
_Noreturn void __std_terminate(void);
int _purecall(void);
void __std_exception_copy(const void *from, void *to);
void __std_exception_destroy(void *data);
void __std_type_info_destroy_list(void *root);
int __std_type_info_compare(const void *left, const void *right);
const char *__std_type_info_name(void *data, void *root);
void **__current_exception(void);
void **__current_exception_context(void);
void *__RTDynamicCast(void *object, long vtable_offset, void *from_type, void *to_type, int is_reference);
void *__RTtypeid(void *object);

#ifdef __i386__
long long __stdcall _allmul(long long a, long long b);
long long __stdcall _alldiv(long long a, long long b);
long long __stdcall _allrem(long long a, long long b);
unsigned long long __stdcall _aulldiv(unsigned long long a, unsigned long long b);
unsigned long long __stdcall _aullrem(unsigned long long a, unsigned long long b);
#endif
