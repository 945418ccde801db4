"""What any program needs: errors, child processes, atomic files, and readers of text."""
