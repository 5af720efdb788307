"""What an auditor asks for: the log in words, and one archive for a period."""
