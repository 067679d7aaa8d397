"""Cronwise alone, through its own interfaces, at small and large sizes."""
