__attribute__((noinline)) unsigned long long wide(unsigned a,unsigned b){return (unsigned long long)a*b+0x500000000ULL;}
int main(int c,char**v){return wide(c,c+7)>>32;}
