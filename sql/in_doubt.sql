FROM candidates WHERE moment IN (FROM contested) OR name IN (FROM contested)
