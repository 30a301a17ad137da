int table[64];
char bytes[64];
int g(int n) { int s = 0; for (int i = 0; i < n; i++) s = s * 3 + bytes[i]; return s; }
int main(int c, char **v) { return 0; }
