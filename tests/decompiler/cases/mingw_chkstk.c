#include <malloc.h>
#include <stdio.h>
#include <string.h>

__attribute__((noinline)) int big(const char *name, int n)
{
    char page[9000];
    snprintf(page, sizeof page, "%s:%d", name, n);
    puts(page);
    return n + page[1];
}

__attribute__((noinline)) int two(const char *text, int n, int m)
{
    char *p = alloca(n), *q = alloca(m);
    strcpy(p, text);
    strcpy(q, "right");
    puts(p);
    puts(q);
    return p[0] + q[1];
}

int main(int argc, char **argv) { return big(argv[0], argc) + two(argv[0], argc + 400, argc + 20); }
