"""Reading an open binary. The operations, the IDA tool set, the terminal and the API share these."""
