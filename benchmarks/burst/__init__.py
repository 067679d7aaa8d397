"""Many jobs due at one instant, on Cronwise and its peers."""
