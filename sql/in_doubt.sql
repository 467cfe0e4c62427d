FROM candidates WHERE $any_contested AND (moment IN (FROM contested) OR name IN (FROM contested))
