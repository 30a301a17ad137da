"""Where the workbench gets its answers: this process, or an IDA-style server."""
