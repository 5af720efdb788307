"""Driver files, and the reads and conversions that follow from them."""
