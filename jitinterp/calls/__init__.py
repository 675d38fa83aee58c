"""How a Python call maps onto a graph: guards find the inputs, templates build the result."""
