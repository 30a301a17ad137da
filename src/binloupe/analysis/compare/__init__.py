"""Which functions are alike: between two builds, or across a corpus."""
