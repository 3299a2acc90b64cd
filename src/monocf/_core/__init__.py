"""The compiled engine: arrays in, arrays out. Python checks every argument first, and the loops release the GIL."""
