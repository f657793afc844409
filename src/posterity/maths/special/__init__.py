"""Special functions of a kernel's scalars. None of them faults: outside its domain, each gives NaN."""
