#include <math.h>
#include <string.h>
__attribute__((noipa)) double get(int n) { return n * 1.5; }
long f(double a) { long r; a += 1; memcpy(&r, &a, 8); return r >> 52; }
double g(int n) { return sqrt(get(n)) + 1; }
double h(double a) { return -a; }
int main(int c, char **v) { return 0; }
