"""The graph as GraphML, node-link JSON, DOT, SVG and a page."""
