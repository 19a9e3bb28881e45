"""The commands' answers as functions, one in each file. Each result prints as its command does."""
