static const unsigned char order[] = { 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15 };
__attribute__((noipa)) int at(const unsigned char *p, int i) { return p[i]; }
int f(int i) { return at(order, i) + 1; }
int g(int *p, int n) { int s = 0; for (int i = 0; i < n; i++) s = s * 3 + p[order[i]]; return s; }
int main(int c, char **v) { return 0; }
