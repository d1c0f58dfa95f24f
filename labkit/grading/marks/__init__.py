"""Manual marks: the journal that stores them, and marks.csv, in which people enter them."""
