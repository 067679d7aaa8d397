"""Performs one attempt: a frozen spec goes in, a result comes out."""
