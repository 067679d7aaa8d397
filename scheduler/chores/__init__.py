"""The built-in functions, which a job names as cronwise.NAME. Heavy libraries load only when one runs."""

__all__: list[str] = []
