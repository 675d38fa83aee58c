"""`Code` and `InterpreterState`, which run a graph stage by stage."""
