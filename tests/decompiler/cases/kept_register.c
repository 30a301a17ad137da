static __attribute__((noinline)) int leaf(const int *p, int n)
{
    __asm__ volatile("" ::: "rdx", "rcx", "r8", "r9");
    int s = 0;
    __asm__ volatile("xor %%edx,%%edx; xor %%ecx,%%ecx; xor %%r8d,%%r8d; xor %%r9d,%%r9d; inc %0; add $4,%1" : "+r"(n), "+r"(p) :: "rdx", "rcx", "r8", "r9");
    while (n--) s = s * 3 + *p++;
    return s;
}
int f(const int *p, int n, int k) { return leaf(p, n) * (k + 1); }
int main(int c, char **v) { return leaf((int *)v, c); }
