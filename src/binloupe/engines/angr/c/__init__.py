"""From angr's simplified blocks to C: read, leave SSA form, nest, type, print.

angr's own structuring and C generator are not used. The first takes minutes on a large function and can lose an edge
without a word. The second loses the signedness of comparisons and misplaces casts and pointer arithmetic, and its
text does not say which names stand for what.
"""
