"""Course modules: load, create, build, hand out, start and run them."""
