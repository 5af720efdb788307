"""Users' text in a line of plain output."""


def printable(text: str) -> str:
    """Keeps a user's text from starting a line of its own, or steering the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
