typedef struct { long a, b; } P; typedef struct { float x, y; } V;
__attribute__((noipa)) P f(long a, long b) { return (P){ a + b, a - b }; }
long g(long a) { P p = f(a, 3); return p.a * p.b; }
float h(V p) { return p.x - p.y; }
int main(int c, char **v) { return g(c) + h((V){ c, 2 }); }
