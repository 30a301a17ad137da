/* Preloaded into a program. It sends the functions listed in the file CHOSEN to their substitutes. One that is listed
   but has none gets a trap instead, which writes its address to the file SEEN when it first runs. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

struct named { const char *name; uintptr_t addr; };
struct substitute { uintptr_t addr; void *code; };
extern const struct named externals[];
extern const struct substitute substitutes[];
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

#if __SIZEOF_POINTER__ == 8
typedef ElfW(Rela) relocation;
#define SYMBOL ELF64_R_SYM
#else
typedef ElfW(Rel) relocation;
#define SYMBOL ELF32_R_SYM
#endif
#if defined __x86_64__
#define PC gregs[REG_RIP]
#elif defined __i386__
#define PC gregs[REG_EIP]
#elif defined __aarch64__
#define PC pc
#elif defined __mips__
#define PC pc
#elif defined __riscv
#define PC __gregs[REG_PC]
#else
#define PC arm_pc
#endif
#if defined __x86_64__ || defined __i386__
static const char trap[] = {0x0f, 0x0b};
#elif defined __aarch64__ || defined __riscv
static const char trap[] = {0, 0, 0, 0};
#elif defined __mips__
static const char trap[] = {0, 0, 0, 0x39};
#else
static const char trap[] = {0, 0xde};
#endif

#ifdef __mips__
/* A jump stays within its 256 MB, and QEMU loads the program at the start of those. */
#define ISLAND 0xd00000
#else
#define ISLAND -0x100000
#endif

static char *base;
static struct { char *at; uintptr_t addr; char before[4]; } traps[4096];
static int trapped;

static int open_code(struct dl_phdr_info *info, size_t size, void *unused) {
    base = (char *)info->dlpi_addr;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && part->p_flags & PF_X)
            mprotect(base + (part->p_vaddr & -4096), part->p_memsz + part->p_vaddr % 4096, 7);
    return 1;
}

static void put(char *at, const void *bytes, size_t size) {
    memcpy(at, bytes, size);
    __builtin___clear_cache(at, at + size);
}

static void on_trap(int number, siginfo_t *info, void *context) {
    char *at = (char *)(uintptr_t)((ucontext_t *)context)->uc_mcontext.PC;
    for (int n = 0; n < trapped; n++)
        if (traps[n].at == at) {
            int seen = open(SEEN, O_WRONLY | O_APPEND | O_CREAT, 0600);
            dprintf(seen, "%lx\n", (long)traps[n].addr);
            close(seen);
            return put(at, traps[n].before, sizeof trap);
        }
    abort();
}

#ifdef __mips__
/* Linux completes an access that is not aligned, and QEMU does not. Code at -O0 has none in a delay slot. */
static void on_unaligned(int number, siginfo_t *info, void *context) {
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    uint32_t word = *(uint32_t *)(uintptr_t)state->pc, opcode = word >> 26, size = (opcode & 3) + 1, value = 0;
    unsigned char *at = (unsigned char *)(uintptr_t)state->gregs[word >> 21 & 31] + (int16_t)word;
    greg_t *held = &state->gregs[word >> 16 & 31];
    if (opcode >> 4 != 2) abort();
    for (int n = 0; n < size; n++)
        if (opcode & 8) at[n] = *held >> 8 * (size - 1 - n);
        else value = value << 8 | at[n];
    if (!(opcode & 8)) *held = opcode == 0x21 ? (int16_t)value : (int32_t)value;
    state->pc += 4;
}
#endif

static void jump(char *at, char *island, void *code) {
#if defined __x86_64__ || defined __i386__
    int32_t distance = (sizeof code == 8 ? island : (char *)code) - at - 5;
    put(island, "\xff\x25\2\0\0\0", 6), put(at, "\xe9", 1), put(at + 1, &distance, 4);
#elif defined __aarch64__
    uint32_t branch = 0x14000000 | ((island - at) >> 2 & 0x3ffffff), load[] = {0x58000050, 0xd61f0200};
    put(island, load, 8), put(at, &branch, 4);
#elif defined __mips__
    /* The caller's t9 goes to the wrapper in at. */
    uint32_t to = (uintptr_t)code, branch[] = {0x08000000 | (uintptr_t)island >> 2 & 0x3ffffff, 0x03200825};
    uint32_t load[] = {0x3c190000 | to >> 16, 0x37390000 | to & 0xffff, 0x03200008, 0};
    put(at, branch, 8);
    return put(island, load, 16);
#elif defined __riscv
    uint32_t far = island - at, branch[] = {0x317 | far + 0x800 & 0xfffff000, 0x30067 | far << 20};
    uint16_t load[] = {0x0317, 0, 0x3303, 0x0103, 0x8302};
    put(island, load, 10), put(at, branch, 8);
    return put(island + 16, &code, sizeof code);
#else
    int32_t far = island - at - 4, sign = far < 0;
    uint16_t load[] = {0xf8df, 0xf004}, branch[] = {
        0xf000 | sign << 10 | (far >> 12 & 0x3ff),
        0x9000 | (!(far >> 23 & 1) ^ sign) << 13 | (!(far >> 22 & 1) ^ sign) << 11 | (far >> 1 & 0x7ff)};
    put(island, load, 4), put(at, branch, 4);
#endif
    put(island + 8, &code, sizeof code);
}

/* The program has no symbols, so the slots of this library that name its functions and globals are filled here. */
static void bind_externals(void) {
    char *own = (char *)&__ehdr_start;
    uintptr_t tags[DT_NUM] = {0};
    for (ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_ptr;
    int wide = sizeof own == 8;
#if defined __mips__ || defined __riscv
    /* Their loaders leave the dynamic section as it is. */
    for (int *tag = (int[]){DT_STRTAB, DT_SYMTAB, DT_REL, DT_RELA, DT_JMPREL, DT_PLTGOT, 0}; *tag; tag++)
        if (tags[*tag]) tags[*tag] += (uintptr_t)own;
#endif
#ifdef __mips__
    uintptr_t own_tags[32] = {0};
    for (ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag; entry++)
        if (entry->d_tag - DT_LOPROC < 32u) own_tags[entry->d_tag - DT_LOPROC] = entry->d_un.d_val;
    char **slot = (char **)tags[DT_PLTGOT] + own_tags[DT_MIPS_LOCAL_GOTNO - DT_LOPROC];
    for (int n = own_tags[DT_MIPS_GOTSYM - DT_LOPROC]; n < own_tags[DT_MIPS_SYMTABNO - DT_LOPROC]; n++, slot++)
        for (const struct named *external = externals; external->name; external++)
            if (!strcmp(external->name, (char *)tags[DT_STRTAB] + ((ElfW(Sym) *)tags[DT_SYMTAB])[n].st_name))
                *slot = base + external->addr;
#endif
    uintptr_t tables[][2] = {{tags[wide ? DT_RELA : DT_REL], tags[wide ? DT_RELASZ : DT_RELSZ]}, {tags[DT_JMPREL], tags[DT_PLTRELSZ]}};
    for (int table = 0; table < 2; table++)
        for (relocation *slot = (void *)tables[table][0]; (uintptr_t)slot < tables[table][0] + tables[table][1]; slot++) {
            char *name = (char *)tags[DT_STRTAB] + ((ElfW(Sym) *)tags[DT_SYMTAB])[SYMBOL(slot->r_info)].st_name;
            for (const struct named *external = externals; external->name; external++)
                if (!strcmp(external->name, name)) *(char **)(own + slot->r_offset) = base + external->addr;
        }
}

__attribute__((constructor)) static void start(void) {
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(open_code, NULL);
    bind_externals();
    /* A branch has to reach it. On x86 one reaches everything. */
    char *island = mmap(base + ISLAND, 0x20000, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifndef __i386__
    if (labs(island - base) > (sizeof base == 8 ? 0x7000000 : 0xe00000)) abort();
#endif
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
#ifdef __mips__
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_unaligned, .sa_flags = SA_SIGINFO}, NULL);
#endif
    FILE *chosen = fopen(CHOSEN, "r");
    for (unsigned long addr; fscanf(chosen, "%lx", &addr) == 1; island += 32) {
        const struct substitute *found = substitutes;
        while (found->addr && found->addr != addr) found++;
#ifdef __arm__
        char *at = base + (addr & ~1);
#else
        char *at = base + addr;
#endif
        if (found->addr) {
            jump(at, island, found->code);
        } else {
            traps[trapped].at = at, traps[trapped].addr = addr;
            memcpy(traps[trapped++].before, at, sizeof trap);
            put(at, trap, sizeof trap);
        }
    }
    fclose(chosen);
}
