#include <limits.h>
#include <stddef.h>
#define WIDTH(bits) (((bits) + CHAR_BIT - 1) / CHAR_BIT)
#define FIELD(name, bits) unsigned char field_##name[WIDTH(bits)]
struct s {
    FIELD(first, 17);
#if defined(_WIN32) && !defined(_WIN64)
    short windows;
#elif defined(__APPLE__)
    double apple;
#elif LONG_MAX > 0x7fffffffL
    long wide[2];
#else
    char narrow;
#endif
#ifdef NEVER_DEFINED
    int absent[9];
#endif
    size_t last;
};
static inline int first_of(const struct s *it) { return it->field_first[0] == '}'; }
