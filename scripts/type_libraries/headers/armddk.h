/* The DDK includes this on Arm, and MinGW-w64 does not have it. Nothing in it is needed. */
