__attribute__((noipa)) int use(unsigned short *p) { return *p; }
int f(void)
{
    unsigned short count[16] = { 0 };
    use(count);
    return use(count + 1) + use(count + 15);
}
int main(int c, char **v) { return 0; }
