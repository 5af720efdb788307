"""One archive for a period. Its JSON is as stored, and its CSV is worked out from that."""
