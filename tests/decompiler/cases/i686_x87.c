double f(double x, int n) { return x / 2 + n; }
long long g(long long a, long long b) { return a * b; }
int main(int c, char **v) { return 0; }
