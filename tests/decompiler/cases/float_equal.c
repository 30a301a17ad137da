#include <stdio.h>
int f(double a, double b) { if (a == b) return puts("equal") + 1; return 7; }
int g(double a, double b) { return a == b; }
int main(int c, char **v) { return 0; }
