"""Independent sets as fixed arrays: what each matroid representation does inside `jit`."""
