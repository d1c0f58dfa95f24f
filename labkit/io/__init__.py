"""Read and write tables, geodata, notebooks and archives."""
