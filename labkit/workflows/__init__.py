"""Complete analyses, from input files to output files."""
