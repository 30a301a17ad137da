float f(float a, int n) { return a * n + 0.5f; }
int main(int c, char **v) { return f(c, c); }
