#include <stdarg.h>
typedef __builtin_va_list va_list;
struct s { char a; va_list arguments; char b; };
