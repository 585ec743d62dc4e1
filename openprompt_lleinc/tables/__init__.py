"""The one reader and the one writer of users' files. Nothing here imports torch, so a bad file is refused at once."""
