"""From angr's structured code to C: read, tidy, type, print.

angr's own C generator is not used. It loses the signedness of comparisons and misplaces casts and
pointer arithmetic, and its text does not say which names stand for what.
"""
