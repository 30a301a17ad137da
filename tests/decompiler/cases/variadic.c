#include <stdarg.h>
#include <stdio.h>
int f(char *b, const char *fmt, ...) { va_list v; va_start(v, fmt); int r = vsnprintf(b, 64, fmt, v); va_end(v); return r; }
int main(int c, char **v) { return 0; }
