"""What every layer shares: errors, time, files, progress, and the shapes of events and trails."""
