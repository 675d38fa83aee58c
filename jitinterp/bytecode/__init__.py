"""Register bytecode: its instructions, lowering from a graph, and the reference loop."""
