"""Debug information: DWARF and PDB, read into one set of records."""
