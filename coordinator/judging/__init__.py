"""From what was recorded to the summary, the doubts about it and the verdict."""
