__attribute__((noipa)) void *get(void) { return 0; }
void f(const float *in) { float x = *in; double *out = get(); *out = x; }
void g(const float *in, double *out) { *out = *in; }
int main(int c, char **v) { return 0; }
