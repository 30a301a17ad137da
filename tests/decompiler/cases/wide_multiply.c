unsigned long f(unsigned long a) { return a % 65521; }
unsigned long g(unsigned long a, unsigned long b) { return (unsigned __int128)a * b >> 64; }
int main(int c, char **v) { return 0; }
