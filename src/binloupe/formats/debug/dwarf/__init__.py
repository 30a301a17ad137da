"""DWARF 2 to 5, from ELF, PE and Mach-O files."""
