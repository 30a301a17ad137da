"""Files that hold other files by name. Members are read into memory: a name is never used as a path."""
