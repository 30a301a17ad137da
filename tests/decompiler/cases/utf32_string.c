#include <wchar.h>

int main(int argc, char **argv) { wprintf(L"Opening the garden gate %d\n", argc); return 0; }
