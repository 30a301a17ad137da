"""Calls that are resolved at run time: by GetProcAddress, dlsym or a hash of the name."""
