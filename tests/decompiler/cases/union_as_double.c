typedef struct { union { long i; double d; } u; char tag; } V;
int f(const V *a, const V *b)
{
    V x = *a;
    __asm__("" : "+r"(x.u.i));
    return x.tag ? x.u.d == b->u.d : x.u.i == b->u.i;
}
int main(int c, char **v) { return 0; }
