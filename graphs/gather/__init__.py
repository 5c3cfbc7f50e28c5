"""The subgraphs of sources whose gathering has steps of its own."""
