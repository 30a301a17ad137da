"""Names the C library's routines in a stripped static program, by calling its functions and seeing what they do.

No signature is needed, so any release of any library is known, on any processor that can be emulated.
"""
