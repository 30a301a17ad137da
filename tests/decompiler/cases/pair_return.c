#include <stdio.h>
#include <string.h>

struct span { const char *at; long len; };

__attribute__((noipa)) struct span word(const char *s) { return (struct span){s + 1, strcspn(s, " ")}; }

__attribute__((noipa)) long show(const char *s)
{
    struct span w = word(s);
    fwrite(w.at, 1, w.len, stdout);
    return w.len;
}

int main(int argc, char **argv) { return show(argv[0]); }
