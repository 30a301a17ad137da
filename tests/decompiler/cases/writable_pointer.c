#include <stdlib.h>
struct hooks { void *(*get)(size_t); void (*put)(void *); } hooks = { malloc, free };
void set(void *(*p)(size_t)) { hooks.get = p; }
char *f(size_t n) { char *p = hooks.get(n); if (p) *p = 0; return p; }
void g(struct hooks *out) { *out = hooks; }
int main(int c, char **v) { return 0; }
