"""Where SLEIGH's description of a processor is wrong or leaves an instruction open, its meaning is given here."""
