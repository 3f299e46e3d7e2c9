"""Everything that knows about the hardware: lanes, random streams, tiles, threads and chunks."""
