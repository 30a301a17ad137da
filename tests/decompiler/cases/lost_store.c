struct s { int kind; long value; int *owner; int count; };
__attribute__((noipa)) int use(struct s *p) { return *p->owner + p->kind; }
__attribute__((noipa)) int more(void) { return 0; }
int f(int *owner)
{
    struct s c;
    more();
    c.owner = owner; c.kind = 0; c.count = 0;
    while (more()) c.count += use(&c);
    return c.count + *c.owner;
}
int g(int *owner)
{
    struct s c;
    c.owner = owner; c.kind = 0;
    return use(&c) + *c.owner;
}
int main(int c, char **v) { return 0; }
