""".NET assemblies, on dnfile and dncil."""
