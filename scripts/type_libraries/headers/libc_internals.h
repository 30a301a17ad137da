/* What glibc and musl export for their start-up code and their macros, and no installed header declares. */
__attribute__((noreturn)) int __libc_start_main(
    int (*main)(int argc, char **argv, char **envp), int argc, char **argv, void (*init)(void), void (*fini)(void),
    void (*rtld_fini)(void), void *stack_end);
void __gmon_start__(void);
void *__tls_get_addr(void *index);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso_handle);
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *dso_handle);
extern char *__progname, *__progname_full;
extern void *__libc_stack_end;
char *crypt(const char *phrase, const char *salt);
int capget(void *header, void *data);
int capset(void *header, const void *data);

#ifdef __GLIBC__
char *__xpg_basename(char *path);
int __xpg_strerror_r(int errnum, char *buf, size_t buflen);
char *gets(char *s);
char *__gets_chk(char *s, size_t capacity);
int _IO_getc(FILE *stream);
int _IO_putc(int c, FILE *stream);
char *__strdup(const char *s);
char *__strndup(const char *s, size_t n);
void *__rawmemchr(const void *s, int c);
long __strtol_internal(const char *nptr, char **endptr, int base, int group);
unsigned long __strtoul_internal(const char *nptr, char **endptr, int base, int group);
double __strtod_internal(const char *nptr, char **endptr, int group);
void __explicit_bzero_chk(void *s, size_t n, size_t capacity);

/* Before release 2.33, `stat` was an inline call of these. */
#define OLD_STAT(suffix) \
    int __xstat##suffix(int version, const char *file, struct stat##suffix *buf); \
    int __lxstat##suffix(int version, const char *file, struct stat##suffix *buf); \
    int __fxstat##suffix(int version, int fd, struct stat##suffix *buf); \
    int __fxstatat##suffix(int version, int fd, const char *file, struct stat##suffix *buf, int flag);
OLD_STAT()
OLD_STAT(64)
int __xmknod(int version, const char *path, mode_t mode, dev_t *dev);
#endif
