"""Network clients with deadlines, which any thread can cancel."""
