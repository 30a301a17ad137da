void f(double *restrict a, const double *restrict b) { a[0] *= b[0]; a[1] *= b[1]; }
void g(float *restrict a, const float *restrict b) { for (int i = 0; i < 4; i++) a[i] *= b[i]; }
void h(int *restrict a, const int *restrict b) { for (int i = 0; i < 4; i++) a[i] -= b[i]; }
int main(int c, char **v) { return 0; }
