"""The LangGraph graph: state, nodes, routes and subgraphs."""
