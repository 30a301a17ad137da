typedef float four __attribute__((vector_size(16)));
typedef short high __attribute__((aligned(8)));
struct s { char a; four b; char c; high d; int e __attribute__((aligned(32))); char f; int g __attribute__((packed)); };
