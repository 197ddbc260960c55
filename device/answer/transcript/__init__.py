"""What a transcript shows: whether it is finished, believable, or the speaker's own voice."""
