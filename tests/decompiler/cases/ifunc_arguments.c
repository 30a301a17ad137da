#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    char name[64];
    strcpy(name, argv[0]);
    return printf("%zu\n", strlen(name) + strspn(name, argv[1]));
}
