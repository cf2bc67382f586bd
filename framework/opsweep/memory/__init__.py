"""Where a kernel's tensors lie in memory, and what it does to the memory around them."""
