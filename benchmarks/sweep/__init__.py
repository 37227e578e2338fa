"""Plants faults in a tiny model of every architecture, and scores what hfdoctor says about them."""
