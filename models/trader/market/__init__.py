"""An instrument's terms, and the simulator that trades on them."""
