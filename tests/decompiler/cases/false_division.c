unsigned third(unsigned x) { return (unsigned long long)x * 3 >> 32; }
unsigned sixth(unsigned x) { return (unsigned long long)x * 6 >> 32; }
