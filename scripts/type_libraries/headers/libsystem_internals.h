/* What macOS exports, and zig's copy of its headers does not declare. */
int ptrace(int request, pid_t pid, caddr_t addr, int data);
enum ptrace_request {
    PT_TRACE_ME, PT_READ_I, PT_READ_D, PT_READ_U, PT_WRITE_I, PT_WRITE_D, PT_WRITE_U, PT_CONTINUE, PT_KILL, PT_STEP,
    PT_ATTACH, PT_DETACH, PT_SIGEXC, PT_THUPDATE, PT_ATTACHEXC, PT_FORCEQUOTA = 30, PT_DENY_ATTACH
};
int csops(pid_t pid, unsigned int operation, void *buffer, size_t size);
ssize_t getxattr(const char *path, const char *name, void *value, size_t size, uint32_t position, int options);
int setxattr(const char *path, const char *name, const void *value, size_t size, uint32_t position, int options);
int removexattr(const char *path, const char *name, int options);
ssize_t listxattr(const char *path, char *names, size_t size, int options);
kern_return_t mach_vm_allocate(vm_map_t task, mach_vm_address_t *address, mach_vm_size_t size, int flags);
kern_return_t mach_vm_deallocate(vm_map_t task, mach_vm_address_t address, mach_vm_size_t size);
kern_return_t mach_vm_protect(
    vm_map_t task, mach_vm_address_t address, mach_vm_size_t size, boolean_t set_maximum, vm_prot_t protection);
kern_return_t mach_vm_read_overwrite(
    vm_map_t task, mach_vm_address_t address, mach_vm_size_t size, mach_vm_address_t data, mach_vm_size_t *read);
kern_return_t mach_vm_write(vm_map_t task, mach_vm_address_t address, vm_offset_t data, mach_msg_type_number_t size);
void __bzero(void *s, size_t n);
size_t __strlcpy_chk(char *dest, const char *src, size_t n, size_t capacity);
size_t __strlcat_chk(char *dest, const char *src, size_t n, size_t capacity);
int __sprintf_chk(char *s, int flag, size_t capacity, const char *format, ...);
int __snprintf_chk(char *s, size_t n, int flag, size_t capacity, const char *format, ...);
int __vsprintf_chk(char *s, int flag, size_t capacity, const char *format, va_list ap);
int __vsnprintf_chk(char *s, size_t n, int flag, size_t capacity, const char *format, va_list ap);
void _tlv_atexit(void (*destructor)(void *), void *object);
void NSLog(id format, ...);

/* The header gives these no parameters, so that each caller must cast them. What follows the selector is passed as
   the method's own arguments are, which on ARM64 is not as those of a variadic function. */
id send_message(id self, SEL selector, ...) __asm__("_objc_msgSend");
id send_to_super(struct objc_super *super, SEL selector, ...) __asm__("_objc_msgSendSuper");
id objc_msgSendSuper2(struct objc_super *super, SEL selector, ...);

/* Calls that the Objective-C compiler emits. */
id objc_alloc(Class cls);
id objc_alloc_init(Class cls);
id objc_opt_new(Class cls);
Class objc_opt_class(id object);
BOOL objc_opt_isKindOfClass(id object, Class cls);
BOOL objc_opt_respondsToSelector(id object, SEL selector);
id objc_retain(id object);
void objc_release(id object);
id objc_autorelease(id object);
id objc_retainBlock(id block);
id objc_retainAutorelease(id object);
id objc_autoreleaseReturnValue(id object);
id objc_retainAutoreleaseReturnValue(id object);
id objc_retainAutoreleasedReturnValue(id object);
id objc_claimAutoreleasedReturnValue(id object);
id objc_unsafeClaimAutoreleasedReturnValue(id object);
void objc_storeStrong(id *location, id object);
id objc_initWeak(id *location, id object);
id objc_loadWeakRetained(id *location);
void objc_copyWeak(id *to, id *from);
void objc_destroyWeak(id *location);
void *objc_autoreleasePoolPush(void);
void objc_autoreleasePoolPop(void *pool);
id objc_getProperty(id self, SEL selector, ptrdiff_t offset, BOOL atomic);
void objc_setProperty_atomic(id self, SEL selector, id value, ptrdiff_t offset);
void objc_setProperty_nonatomic_copy(id self, SEL selector, id value, ptrdiff_t offset);
int objc_sync_enter(id object);
int objc_sync_exit(id object);
__attribute__((noreturn)) void objc_exception_throw(id exception);
__attribute__((noreturn)) void objc_exception_rethrow(void);
id objc_begin_catch(void *exception);
void objc_end_catch(void);

extern char **environ;
__attribute__((noreturn)) void __assert_rtn(const char *function, const char *file, int line, const char *assertion);
int sysctl(int *name, u_int namelen, void *oldp, size_t *oldlenp, void *newp, size_t newlen);
int sysctlbyname(const char *name, void *oldp, size_t *oldlenp, void *newp, size_t newlen);
