"""The fleet manager's tools, which run on another machine. The daemon never imports them."""
