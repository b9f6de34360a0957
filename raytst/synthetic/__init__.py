"""Making pairs, as four stages from table to table: sample, generate, judge, select."""
