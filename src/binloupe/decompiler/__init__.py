"""One function's machine code to C that has been run beside it. `pipeline` lists the passes."""
